// Adding rows to a .npy file. The library allows one thread at a time, so every call takes the lock.

using System.Diagnostics;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>
/// The one writer of a .npy file that grows along its first axis. After a kill at any moment, the file has whole
/// rows, and every one that was flushed. Threads may share it.
/// </summary>
public sealed unsafe class TensorAppender : IDisposable
{
    private readonly object _lock = new();
    private readonly NativeHandle<dlf_appender> _handle;
    private readonly TensorInfo _row;

    private TensorAppender(string path, uint dtype, int rank, ReadOnlySpan<long> rowShape, AppendOptions? options)
    {
        dlf_appender* made;
        fixed (byte* file = Utf8.Encode(path))
        fixed (long* extents = rowShape)
        {
            Native.Check(Native.dlf_appender_open(file, dtype, rank, extents, options?.Flags ?? 0, &made), path);
        }
        _handle = new(made, CloseForgotten, nameof(TensorAppender));
        using var appender = _handle.Hold();
        dlf_desc row;
        Native.Check(Native.dlf_appender_describe(appender, &row));
        _row = new(row);
    }

    /// <summary>The element type of the file.</summary>
    public DType DType => _row.DType;

    /// <summary>The shape of one row.</summary>
    public ReadOnlySpan<long> RowShape => _row.Shape;

    /// <summary>The number of rows, with those that are not flushed.</summary>
    public long Count
    {
        get
        {
            lock (_lock)
            {
                using var appender = _handle.Hold();
                return (long)Native.dlf_appender_count(appender);
            }
        }
    }

    /// <summary>Makes a file of no rows, or continues one that has this dtype and shape of row.</summary>
    /// <exception cref="UnauthorizedAccessException">Another appender has the file.</exception>
    public static TensorAppender Open(string path, DType dtype, ReadOnlySpan<long> rowShape, AppendOptions? options = null) =>
        new(path, dtype.Raw, rowShape.Length, rowShape, options);

    /// <summary>Continues a file that is there, whatever its dtype and shape of row.</summary>
    /// <exception cref="UnauthorizedAccessException">Another appender has the file.</exception>
    public static TensorAppender Open(string path, AppendOptions? options = null) => new(path, 0, -1, default, options);

    /// <summary>Adds one row, of any strides, cast as <see cref="DLTensor.CopyTo(DLTensor)"/> does. After a failure it is not added.</summary>
    public void Append(DLTensor row)
    {
        ThrowIfNull(row);
        using var source = row.Hold();
        lock (_lock)
        {
            using var appender = _handle.Hold();
            Native.Check(Native.dlf_appender_append(appender, source));
        }
    }

    /// <summary>Adds the rows along a tensor's first axis: all of them, or after a failure none.</summary>
    public void Extend(DLTensor rows)
    {
        ThrowIfNull(rows);
        using var source = rows.Hold();
        lock (_lock)
        {
            using var appender = _handle.Hold();
            Native.Check(Native.dlf_appender_extend(appender, source));
        }
    }

    /// <summary>Writes and counts every row, so that they survive a kill, and a reader sees them.</summary>
    /// <param name="sync">Waits for the disk, now and in every later flush.</param>
    public void Flush(bool sync = false)
    {
        lock (_lock)
        {
            using var appender = _handle.Hold();
            Native.Check(Native.dlf_appender_flush(appender, sync ? Native.DLF_APPEND_SYNC : 0));
        }
    }

    /// <summary>Flushes, and lets another appender have the file. Like a stream, it throws if that flush fails, and is closed even so.</summary>
    public void Dispose()
    {
        lock (_lock)
        {
            if (!_handle.IsDisposed)
            {
                Native.Check(Native.dlf_appender_close(_handle.Take()));
            }
        }
    }

    /// <summary>The finalizer has no caller to throw to.</summary>
    private static void CloseForgotten(dlf_appender* appender)
    {
        if (Native.dlf_appender_close(appender) != Native.DLF_OK)
        {
            Report.Quietly(() => Trace.TraceError($"A TensorAppender that was never disposed failed to flush: {Utf8.Decode(Native.dlf_last_error())}"));
        }
    }
}
