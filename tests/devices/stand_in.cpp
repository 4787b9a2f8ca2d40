#include "tests/devices/stand_in.hpp"

#include <atomic>
#include <cstdlib>

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/native/Resize.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

namespace troupe::test {
namespace {

constexpr auto kind = c10::DeviceType::PrivateUse1;

thread_local c10::DeviceIndex current = 0;
std::atomic<size_t> waits = 0;
std::atomic<size_t> uploaded = 0;
thread_local bool busy = false;  ///< Whether work has been queued since the last wait.
/// Copies to the host that nobody has waited for, with where they go.
thread_local std::vector<std::pair<at::Tensor, at::Tensor>> under_way;
thread_local int computing = 0;  ///< Above 0 while an operation moves its own operands.

void wait() {
  if (std::exchange(busy, false)) ++waits;
  for (auto& [from, to] : std::exchange(under_way, {})) to.copy_(from);
}

void free_device(void* data) {
  c10::free_cpu(data);
}
/// A function of its own, so that pinned memory can be told by its deleter.
void free_pinned(void* data) {
  c10::free_cpu(data);
}

struct Memory final : c10::Allocator {
  explicit Memory(bool pinned) : pinned(pinned) {}

  c10::DataPtr allocate(size_t size) override {
    void* data = c10::alloc_cpu(size);
    return {data, data, pinned ? free_pinned : free_device,
            pinned ? c10::Device(c10::kCPU) : c10::Device(kind, current)};
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

  bool pinned;
};

Memory device_memory(false);
Memory pinned_memory(true);

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kind; }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kind, std::exchange(current, device.index())};
  }
  c10::Device getDevice() const override { return {kind, current}; }
  void setDevice(c10::Device device) const override { current = device.index(); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current = device.index(); }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return getStream(stream.device());
  }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { wait(); }
  c10::DeviceIndex deviceCount() const noexcept override { return 2; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  bool isPinnedPtr(const void* /*data*/) const override { return false; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
  void init() const override {}
};

/// The same memory, as a CPU tensor.
at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                       tensor.options().device(at::kCPU));
}

at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<at::ScalarType> type,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                         std::optional<bool> /*pinned*/) {
  const c10::DeviceGuard guard(device.value_or(c10::Device(kind, current)));
  return at::detail::empty_strided_generic(size, stride, &device_memory,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(type));
}

at::Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> type, std::optional<at::Layout> layout,
                 std::optional<at::Device> device, std::optional<bool> pinned,
                 std::optional<at::MemoryFormat> /*format*/) {
  return empty_strided(size, c10::contiguous_strides(size), type, layout, device, pinned);
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the signature is libtorch's.
const at::Tensor& resize(const at::Tensor& self, c10::IntArrayRef size,
                         std::optional<at::MemoryFormat> /*format*/) {
  if (self.sizes() == size) return self;
  const at::Tensor fresh = at::empty(size, self.options());
  self.unsafeGetTensorImpl()->set_storage_keep_dtype(fresh.storage());
  self.unsafeGetTensorImpl()->set_sizes_and_strides(fresh.sizes(), fresh.strides(), 0);
  return self;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const bool crosses = computing == 0 && from.is_cpu() != to.is_cpu();
  const bool staged =
      non_blocking && (to.is_cpu() ? to : from).storage().data_ptr().get_deleter() == free_pinned;
  busy = true;
  if (crosses && from.is_cpu()) uploaded += from.nbytes();
  if (crosses && !staged) wait();
  if (crosses && staged && to.is_cpu()) {
    under_way.emplace_back(on_host(from).clone(), to);
    return to.fill_(NAN);
  }
  on_host(to).copy_(on_host(from));
  return to;
}

at::Tensor copy_from_and_resize(const at::Tensor& from, const at::Tensor& to) {
  return copy_from(from, to.resize_(from.sizes()), false);
}

at::Scalar item(const at::Tensor& tensor) {
  busy = true;
  wait();
  return on_host(tensor).item();
}

/// Checks the operands' devices, and has the CPU compute.
void compute(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  std::optional<c10::Device> seen;
  const auto check = [&](const at::Tensor& tensor) {
    if (!tensor.defined() || (tensor.is_cpu() && tensor.dim() == 0)) return;
    TORCH_CHECK(seen.value_or(tensor.device()) == tensor.device(), op.schema().name(),
                " has tensors on two devices");
    seen = tensor.device();
  };
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (argument.isTensor()) check(argument.toTensor());
    if (argument.isTensorList()) std::ranges::for_each(argument.toTensorVector(), check);
  }
  // The size of these results depends on the data.
  if (op.schema().name() == "aten::nonzero" || op.schema().name() == "aten::masked_select") ++waits;
  busy = true;
  ++computing;
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
  --computing;
}

void compute_as(const char* name, torch::jit::Stack* stack) {
  compute(c10::Dispatcher::singleton().findSchemaOrThrow(name, ""), stack);
}

void convolution(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  compute_as("aten::convolution", stack);
}

void convolution_backward(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  // The CPU's version also takes the bias's size, after the three tensors.
  const auto first = stack->end() - 10;
  stack->insert(first + 3, std::vector<int64_t>{first[2].toTensor().size(0)});
  compute_as("aten::convolution_backward", stack);
}

const char* const real_device = std::getenv("TROUPE_TEST_DEVICE");

const bool registered = [] {
  if (real_device) return false;
  // Where there is a GPU, libtorch would take pinned memory from CUDA and not from here.
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  c10::register_privateuse1_backend("privateuseone");
  c10::SetAllocator(kind, &device_memory);
  static Hooks hooks;
  at::RegisterPrivateUse1HooksInterface(&hooks);
  return true;
}();

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_from_and_resize);
  library.impl("_local_scalar_dense", item);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("convolution_overrideable", torch::CppFunction::makeFromBoxedFunction<convolution>());
  library.impl("convolution_backward_overrideable",
               torch::CppFunction::makeFromBoxedFunction<convolution_backward>());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<compute>());
}

std::string test_device() {
  return real_device ? real_device : "privateuseone";
}

size_t uploaded_bytes() {
  return uploaded;
}

size_t host_waits() {
  return waits;
}

bool stray_tensor_is_refused() {
  try {
    at::mm(at::ones({2, 2}, at::device({kind, 0})), at::ones({2, 2}));
  } catch (const c10::Error&) {
    return true;
  }
  return false;
}

}  // namespace troupe::test
