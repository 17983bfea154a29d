using DLFerry.Interop;
using DLFerry.Remote;

namespace DLFerry;

/// <summary>Disposes the tensors, bundles, plans and pointers that were made while it was the innermost scope.</summary>
/// <remarks>
/// A scope follows the code that opened it across <c>await</c>, and into the tasks and threads that this code starts.
/// What those make after it has ended belongs to no scope. Leases, stores and locations never belong to one.
/// </remarks>
public sealed class TensorScope : IDisposable
{
    private static readonly AsyncLocal<TensorScope?> s_current = new();

    private readonly object _lock = new();
    private readonly TensorScope? _outer;

    // It has those that were disposed or have left too, until it is swept. It is null once the scope has ended.
    private List<IHandle>? _members = [];

    /// <summary>Opens a scope inside the current one.</summary>
    public TensorScope()
    {
        _outer = s_current.Value;
        s_current.Value = this;
    }

    /// <summary>Takes a tensor, bundle, tree, plan or pointer out of whichever scope has it, and returns it. It is then the caller's to dispose.</summary>
    public static T Detach<T>(T value) where T : class, IDisposable
    {
        Array.ForEach(HandlesOf(value), handle => handle.Scope = null);
        return value;
    }

    /// <summary>Hands a result to the scope around this one, or with none to the caller, and returns it. What this scope does not have stays as it is.</summary>
    public T MoveToOuter<T>(T value) where T : class, IDisposable
    {
        foreach (IHandle handle in HandlesOf(value).Where(handle => handle.Scope == this))
        {
            handle.Scope = null;
            _outer?.Add(handle);
        }
        return value;
    }

    /// <summary>Takes over what was made elsewhere, from whichever scope has it, and returns it.</summary>
    public T Attach<T>(T value) where T : class, IDisposable
    {
        ThrowIf(Volatile.Read(ref _members) is null, this);
        Array.ForEach(HandlesOf(value), Add);
        return value;
    }

    /// <summary>Disposes all that it has, newest first. Their leases and exports stay valid.</summary>
    public void Dispose()
    {
        List<IHandle> members;
        lock (_lock)
        {
            (members, _members) = (_members ?? [], null);
        }
        // Scopes may end out of order.
        TensorScope? current = s_current.Value;
        while (current is { _members: null })
        {
            current = current._outer;
        }
        if (s_current.Value == this)
        {
            s_current.Value = current;
        }
        for (int index = members.Count - 1; index >= 0; index--)
        {
            if (members[index].Scope == this)
            {
                members[index].EndWithScope();
            }
        }
    }

    /// <summary>To be called last in a constructor, since another thread may end the scope at once.</summary>
    internal static void Enter(IHandle handle) => s_current.Value?.Add(handle);

    private static IHandle[] HandlesOf(IDisposable value) => value switch
    {
        DLTensor tensor => [tensor.Handle],
        TensorBundle bundle => [bundle.Handle],
        TensorTree tree => [.. tree.Tensors.Select(tensor => tensor.Handle)],
        Plan plan => [plan.Handle],
        RemotePointer pointer => [pointer.Handle],
        null => throw new ArgumentNullException(nameof(value)),
        _ => throw new ArgumentException($"a scope has only tensors, bundles, trees, plans and pointers, and no {value.GetType()}", nameof(value)),
    };

    private void Add(IHandle handle)
    {
        lock (_lock)
        {
            if (_members is not { } members)
            {
                return;
            }
            if (members.Count == members.Capacity)
            {
                members.RemoveAll(member => member.IsDisposed || member.Scope != this);
                // With half of it free, the sweeps take constant time for each member.
                members.Capacity = Math.Max(members.Capacity, 2 * members.Count);
            }
            handle.Scope = this;
            members.Add(handle);
        }
    }
}
