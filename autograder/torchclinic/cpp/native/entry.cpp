// Linked into every program, which is a shared library for host.cpp to load.
int main(int, char**);

namespace clinic::detail {
void loaded(const void* code);
}

// The priority puts this before the cell's own global variables, which can crash too.
__attribute__((constructor(101))) static void announce() {
  clinic::detail::loaded(reinterpret_cast<const void*>(&announce));
}

// Naming main() here makes the loader say when a cell has none.
extern "C" int clinic_entry(int argc, char** argv) { return main(argc, argv); }
