// Hands the bytes of a save to a stream, from where they lie.

using System.Buffers;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>The context of one save's callback. As memory, it is the piece that is being written.</summary>
internal sealed unsafe partial class StreamSink : MemoryManager<byte>
{
    // A stream that writes only from arrays rents one of this size.
    private const int LongestWrite = 1 << 20;

    private readonly Stream _stream;
    private readonly CancellationToken? _token;
    private GCHandle _root;
    private ExceptionDispatchInfo? _failure;
    private byte* _piece;
    private int _length;

    /// <param name="stream">The stream.</param>
    /// <param name="token">With one, only the stream's asynchronous methods are used, and this thread waits for them.</param>
    internal StreamSink(Stream stream, CancellationToken? token)
    {
        ThrowIfNull(stream);
        _stream = stream.CanWrite ? stream : throw new ArgumentException("the stream cannot be written", nameof(stream));
        _token = token;
        _root = GCHandle.Alloc(this);
        Opened();
    }

    internal void* Context => (void*)GCHandle.ToIntPtr(_root);

    /// <summary>Runs a save on a thread of its own, which it may block for as long as the stream takes.</summary>
    internal static Task RunAsync(Action save, CancellationToken token) => Task.Factory.StartNew(
        save, token, TaskCreationOptions.LongRunning | TaskCreationOptions.DenyChildAttach, TaskScheduler.Default);

    public override Span<byte> GetSpan() => new(_piece, _length);

    public override MemoryHandle Pin(int elementIndex = 0) => new(_piece + elementIndex);

    public override void Unpin()
    {
    }

    /// <summary>Returns 0, or keeps what the stream threw and returns 1.</summary>
    internal int Write(byte* bytes, nuint size)
    {
        try
        {
            for (byte* end = (_piece = bytes) + size; _piece < end; _piece += _length)
            {
                _length = (int)Math.Min(end - _piece, LongestWrite);
                Writing();
                if (_token is CancellationToken token)
                {
                    token.ThrowIfCancellationRequested();
                    _stream.WriteAsync(Memory, token).AsTask().GetAwaiter().GetResult();
                }
                else
                {
                    _stream.Write(GetSpan());
                }
            }
            return 0;
        }
        catch (Exception error)
        {
            _failure = ExceptionDispatchInfo.Capture(error);
            return 1;
        }
        finally
        {
            _length = 0;
        }
    }

    /// <summary>Throws what the stream threw, or else the save's own failure.</summary>
    internal void Check(int status)
    {
        _failure?.Throw();
        Native.Check(status);
    }

    protected override void Dispose(bool disposing)
    {
        _root.Free();
        Closed();
    }

    partial void Opened();

    partial void Writing();

    partial void Closed();
}
