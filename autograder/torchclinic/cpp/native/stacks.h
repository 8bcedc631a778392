// Part of runtime.cpp: notes where the program is when it throws, crashes or is stopped. It keeps
// addresses only, and Python turns them into lines. On systems other than Linux it notes nothing.
#include <cstdint>
#include <cstring>

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <span>
#endif

namespace clinic::stacks {

// The calls under way in the program itself, innermost first, as JSON. It allocates nothing, since
// a signal may come in the middle of malloc.
struct Stack {
  char json[1024] = "[]";
};

#ifdef __linux__

std::uintptr_t load_address = 0, code_start = 0, code_end = 0;  // the program's
int channel = -1;

struct Throw {
  const void* object = nullptr;
  Stack stack;
};
constexpr unsigned kThrowsKept = 64;
Throw throws[kThrowsKept];
std::atomic<unsigned> throw_count = 0;

Stack here() {
  Stack stack{"[0"};
  auto add = [](_Unwind_Context* frame, void* text) {
    char* json = static_cast<char*>(text);
    size_t used = std::strlen(json);
    int interrupted = 0;
    std::uintptr_t at = _Unwind_GetIPInfo(frame, &interrupted);
    if (!interrupted) at--;  // a return address may belong to the line after the call
    if (interrupted) json[used = 2] = 0;  // the calls so far were the signal handler's own
    if (code_start <= at && at < code_end) {
      used += std::snprintf(json + used, 24, ",%zu", size_t(at - load_address));
    }
    return used + 32 < sizeof(Stack::json) ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(add, stack.json);
  std::strcat(stack.json, "]");
  return stack;
}

Stack of(const std::exception_ptr& thrown) {
  const void* object;  // an exception_ptr is the address of what was thrown
  std::memcpy(&object, &thrown, sizeof object);
  for (unsigned age = 1, count = throw_count; object && age <= kThrowsKept; age++) {
    const Throw& one = throws[(count - age) % kThrowsKept];
    if (one.object == object) return one.stack;
  }
  return {};
}

void on_signal(int number) {
  Stack stack = here();
  bool in_program = std::strchr(stack.json, ',');
  // No stack leads out of MKL's routines. This signal comes again in a second, so wait for that.
  static std::atomic<int> retries = 2;
  if (!in_program && number == SIGXCPU && retries-- > 0) return;
  if (in_program) {
    char line[sizeof stack.json + 32];
    int length = std::snprintf(line, sizeof line, "\n[\"stack\",\"\",%s]\n", stack.json);
    [[maybe_unused]] auto written = write(channel, line, length);
  }
  // When the clock runs out, any thread may be the stuck one; and libtorch's own workers know no
  // line. The signal is blocked in the threads that are in this handler, so it goes to the next.
  if (number == SIGALRM || !in_program) {
    kill(getpid(), number);
    usleep(300'000);
  }
  signal(number, SIG_DFL);
  raise(number);
}

// `code` is the address of any function of the program's.
void watch(std::FILE* reports, const void* code) {
  channel = fileno(reports);
  auto holds = [](dl_phdr_info* library, size_t, void* code) {
    load_address = library->dlpi_addr;
    for (const auto& part : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      code_start = load_address + part.p_vaddr;
      code_end = code_start + part.p_memsz;
      auto at = std::uintptr_t(code);
      if (part.p_type == PT_LOAD && code_start <= at && at < code_end) return 1;
    }
    return 0;
  };
  dl_iterate_phdr(holds, const_cast<void*>(code));

  static char spare[1 << 17];  // endless recursion leaves the handler no stack
  stack_t other{.ss_sp = spare, .ss_flags = 0, .ss_size = sizeof spare};
  sigaltstack(&other, nullptr);
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK;
  for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGABRT, SIGXCPU, SIGXFSZ, SIGALRM}) {
    sigaction(number, &action, nullptr);
  }
}

// Every `throw` calls this, libtorch's too. By the time of a `catch`, the stack has gone.
void on_throw(void* object, void* type, void (*destroy)(void*)) asm("__cxa_throw");
void on_throw(void* object, void* type, void (*destroy)(void*)) {
  static auto real = reinterpret_cast<decltype(&on_throw)>(dlsym(RTLD_NEXT, "__cxa_throw"));
  throws[throw_count++ % kThrowsKept] = {object, here()};
  real(object, type, destroy);
}

#else

Stack of(const std::exception_ptr&) { return {}; }
void watch(std::FILE*, const void*) {}

#endif

}  // namespace clinic::stacks
