// The signatures that several native functions share. They are delegates, because Mono can neither
// keep a function pointer in a field nor compile one ahead of time.

namespace DLFerry.Interop;

internal unsafe delegate void Closer<T>(T* owned) where T : unmanaged;

internal unsafe delegate TEntry* Entry<T, TEntry>(T* owner, nuint index) where T : unmanaged where TEntry : unmanaged;

internal unsafe delegate int Allocator(uint dtype, int ndim, long* shape, DLManagedTensorVersioned** made);

internal unsafe delegate int Shaper(DLManagedTensorVersioned* tensor, int ndim, long* shape, DLManagedTensorVersioned** made);

internal unsafe delegate int Sender(dlf_location* to, dlf_send_options* options, dlf_pointer** made);

internal unsafe delegate int PortAdder(dlf_plan_builder* builder, byte* name, uint dtype, int ndim, long* shape, byte** names);

internal unsafe delegate int Joiner(
    nuint count, DLManagedTensorVersioned** parts, int axis, dlf_scaling* scaling, uint dtype, DLManagedTensorVersioned** made);

internal unsafe delegate int JoinerInto(
    DLManagedTensorVersioned* destination, nuint count, DLManagedTensorVersioned** parts, int axis, dlf_scaling* scaling);
