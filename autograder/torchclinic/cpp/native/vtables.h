// Precompiled on top of clinic.h, for clang. A precompiled header leaves the virtual functions of
// its class templates to be instantiated again in every file that uses it. clang catches up on them
// with the first template that it instantiates, so this one gets them stored for all.
namespace clinic::detail {
template <typename>
void any_template() {}
inline void catch_up() { any_template<int>(); }
}  // namespace clinic::detail
