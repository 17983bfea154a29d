// From a call's arguments to the array that the library takes.

using System.Runtime.InteropServices;
using DLFerry.Remote;

namespace DLFerry.Interop;

/// <summary>Arguments, with all that they refer to held open until this is disposed: <c>fixed (dlf_argument* raw = list)</c>.</summary>
internal sealed unsafe class ArgumentList : IDisposable
{
    private readonly List<Action> _releases = [];
    private readonly dlf_argument[] _raw;

    internal ArgumentList(params PlanArgument[] arguments)
    {
        ThrowIfNull(arguments);
        // One spare entry gives an empty array an address.
        _raw = new dlf_argument[arguments.Length + 1];
        try
        {
            for (int index = 0; index < arguments.Length; index++)
            {
                Fill(ref _raw[index], arguments[index], index);
            }
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    internal nuint Count => (nuint)(_raw.Length - 1);

    /// <summary>About how large the largest argument is.</summary>
    internal double LargestBytes { get; private set; }

    public ref dlf_argument GetPinnableReference() => ref _raw[0];

    public void Dispose()
    {
        _releases.ForEach(release => release());
        _releases.Clear();
    }

    private void Fill(ref dlf_argument raw, PlanArgument argument, int index)
    {
        if (argument.Name is string name)
        {
            raw.name = Copy<byte>(Utf8.Encode(name));
        }
        switch (argument.Value)
        {
            case null:
                throw new ArgumentNullException($"arguments[{index}]");
            case RemotePointer pointer:
                raw.pointer = Retain(pointer.Handle);
                LargestBytes = Math.Max(LargestBytes, pointer.Size.Bytes);
                break;
            case DLTensor tensor:
                raw.tensor = Retain(tensor.Handle);
                LargestBytes = Math.Max(LargestBytes, tensor.ByteLength);
                break;
            default:
                // A number is a tree of one node, since the `number` field would round a long and take 2.0 for an integer.
                var tree = new FlatTree(argument.Value);
                _releases.Add(tree.Dispose);
                fixed (dlf_tree_node* nodes = tree)
                {
                    raw.nodes = Copy(new ReadOnlySpan<dlf_tree_node>(nodes, (int)tree.Count));
                }
                raw.node_count = tree.Count;
                LargestBytes = Math.Max(LargestBytes, tree.Bytes);
                break;
        }
    }

    private T* Retain<T>(NativeHandle<T> handle) where T : unmanaged
    {
        T* held = handle.Retain();
        _releases.Add(handle.DangerousRelease);
        return held;
    }

    private T* Copy<T>(ReadOnlySpan<T> items) where T : unmanaged
    {
        nint block = Marshal.AllocHGlobal(checked(items.Length * sizeof(T)));
        _releases.Add(() => Marshal.FreeHGlobal(block));
        items.CopyTo(new Span<T>((void*)block, items.Length));
        return (T*)block;
    }
}
