// Reads the rest of a stream straight into native memory, which may be larger than any array.

using System.Buffers;
using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>A block that grows. As memory, it is the room for the next read.</summary>
internal sealed class StreamBuffer : MemoryManager<byte>
{
    private const int Alignment = 64;

    // A stream that reads only into arrays rents one of this size.
    private const int LongestRead = 1 << 20;

    private nint _block;
    private int _padding;
    private long _length, _capacity;

    // The spare byte lets the read that finds the end do so without growing.
    private StreamBuffer(Stream stream)
    {
        ThrowIfNull(stream);
        if (!stream.CanRead)
        {
            throw new ArgumentException("the stream cannot be read", nameof(stream));
        }
        Resize(stream.CanSeek ? Math.Max(stream.Length - stream.Position, 0) + 1 : 1 << 16);
    }

    private unsafe byte* Start => (byte*)_block + _padding;

    internal static DLTensor Read(Stream stream)
    {
        using var buffer = new StreamBuffer(stream);
        while (buffer.Advance(stream.Read(buffer.GetSpan())))
        {
        }
        return buffer.Finish();
    }

    internal static async Task<DLTensor> ReadAsync(Stream stream, CancellationToken token)
    {
        using var buffer = new StreamBuffer(stream);
        while (buffer.Advance(await stream.ReadAsync(buffer.Memory, token).ConfigureAwait(false)))
        {
        }
        return buffer.Finish();
    }

    public override unsafe Span<byte> GetSpan() => new(Start + _length, (int)Math.Min(_capacity - _length, LongestRead));

    public override unsafe MemoryHandle Pin(int elementIndex = 0) => new(Start + _length + elementIndex);

    public override void Unpin()
    {
    }

    protected override void Dispose(bool disposing)
    {
        Marshal.FreeHGlobal(_block);
        (_block, _capacity) = (0, _length);
    }

    /// <summary>Counts a read's bytes, and returns whether there may be more.</summary>
    private bool Advance(int count)
    {
        if ((uint)count > GetSpan().Length)
        {
            throw new IOException($"the stream says that it read {count} bytes into room for {GetSpan().Length}");
        }
        if ((_length += count) == _capacity)
        {
            Resize(2 * _capacity);
        }
        return count > 0;
    }

    // Linux moves a large block by its page tables, and gives no memory to pages that are never written.
    private unsafe void Resize(long capacity)
    {
        nint size = checked((nint)(capacity + Alignment));
        _block = _block == 0 ? Marshal.AllocHGlobal(size) : Marshal.ReAllocHGlobal(_block, size);
        byte* moved = Start;
        (_padding, _capacity) = ((int)(-(long)_block & (Alignment - 1)), capacity);
        if (moved != Start)
        {
            Buffer.MemoryCopy(moved, Start, capacity, _length);
        }
    }

    private unsafe DLTensor<byte> Finish()
    {
        if (_length == 0)
        {
            throw DLFerryException.Create(Status.Format, "the stream is at its end; if it was just written, set its Position to 0");
        }
        Resize(_length);
        byte* start = Start;
        nint block = _block;
        _block = 0;
        return DLTensor.Wrap(start, _length, [_length], release: () => Marshal.FreeHGlobal(block));
    }
}
