using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>Members that are yet to be filled, as the two C arrays that creating takes. They last until this is disposed.</summary>
internal readonly unsafe ref struct Declarations
{
    internal Declarations(IEnumerable<(string Name, DType DType, long[] Shape)> members)
    {
        ThrowIfNull(members);
        (string Name, DType DType, long[] Shape)[] all = [.. members];
        int axes = all.Sum(member =>
            member.Shape?.Length ?? throw new ArgumentNullException(nameof(members), $"the shape of member \"{member.Name}\" is null"));
        Names = new Utf8Array(all.Select(member => member.Name), nameof(members));
        // The shapes follow the descriptions.
        Descs = (dlf_desc*)Marshal.AllocHGlobal(checked(all.Length * sizeof(dlf_desc) + axes * sizeof(long)));
        long* next = (long*)(Descs + all.Length);
        for (int index = 0; index < all.Length; index++)
        {
            (_, DType dtype, long[] shape) = all[index];
            Descs[index] = new() { dtype = dtype.Raw, ndim = shape.Length, shape = next };
            shape.CopyTo(new Span<long>(next, shape.Length));
            next += shape.Length;
        }
    }

    internal Utf8Array Names { get; }

    internal dlf_desc* Descs { get; }

    public void Dispose()
    {
        Names.Dispose();
        Marshal.FreeHGlobal((nint)Descs);
    }
}
