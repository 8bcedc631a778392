// The probes call an answer and report what happened; the checks in Python judge it.
// Each argument is one case, written "key=value;key=value".
namespace clinic::probe {

using torch::Tensor;
using torch::nn::Module;
using torch::nn::Sequential;
using Cases = std::vector<std::string>;
using ModulePointer = std::shared_ptr<Module>;
using Trial = std::function<double(const Sequential&, int)>;

void copy_sequential(const Cases&, Sequential (*answer)(const Sequential&));
void copy_module(const Cases&, ModulePointer (*answer)(const Module&));
void clone_net(const Cases&, ModulePointer (*make)(int64_t, int64_t),
               Tensor (*forward)(Module&, Tensor));
void fill(const Cases&, void (*answer)(Sequential&, double, double));
void sweep(const Cases&, std::vector<double> (*answer)(const Sequential&, int, const Trial&));

}  // namespace clinic::probe
