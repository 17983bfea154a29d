using System.IO.Compression;

namespace DLFerry.Tests;

internal static class StreamTests
{
    [Test]
    public static async Task EveryFormatGoesThroughAStreamThatCannotSeek()
    {
        using var scope = new TensorScope();
        // The first is larger than any buffer on the way.
        KeyValuePair<string, DLTensor>[] members = [new("large", Fixtures.Counting(400_000)), new("turned", Fixtures.Counting(2, 3).Transpose())];
        foreach (var (format, compress) in new[] { (FileFormat.Npz, false), (FileFormat.Npz, true), (FileFormat.Safetensors, false), (FileFormat.T7, false) })
        {
            Pipe blocking = new(), awaited = new() { IsAsyncOnly = true };
            TensorBundle.Save(blocking, format, members, new() { Compress = compress });
            await TensorBundle.SaveAsync(awaited, format, members, new() { Compress = compress });
            CopyMode copy = compress ? CopyMode.IfNeeded : CopyMode.Never;
            foreach (TensorBundle bundle in new[] { TensorBundle.OpenVerified(blocking, copy: copy, unaligned: true), await TensorBundle.OpenAsync(awaited) })
            {
                Assert.Sequence<int>(members[0].Value.As<int>().ToArray(), bundle.Get("large").As<int>().ToArray());
                Assert.Sequence([0, 3, 1, 4, 2, 5], bundle.Get("turned").As<int>().ToArray());
            }
        }
    }

    [Test]
    public static void AnotherZipReaderReadsAStreamedArchive()
    {
        using var t = Fixtures.Counting(100_000);
        using MemoryStream stream = new(), member = new();
        TensorBundle.Save(stream, FileFormat.Npz, [new("t", t)]);
        using var archive = new ZipArchive(stream);
        archive.GetEntry("t.npy")!.Open().CopyTo(member);
        using var back = DLTensor.Load(new MemoryStream(member.ToArray())).As<int>();
        Assert.Equal(99_999, back[99_999]);
    }

    [Test]
    public static async Task TreesAndSingleTensorsGoThroughStreams()
    {
        using var scope = new TensorScope();
        var t = Fixtures.Counting(3);
        Pipe first = new(), second = new() { IsAsyncOnly = true }, third = new() { IsAsyncOnly = true };
        TensorBundle.SaveTree(first, FileFormat.Safetensors, (t, "text"));
        await TensorBundle.SaveTreeAsync(second, FileFormat.Npz, (t, 5));
        await t.SaveAsync(third);
        Assert.Equal("text", TensorBundle.Open(first).Unpack().Get<string>(1));
        Assert.Equal(5, (await TensorBundle.OpenAsync(second)).Unpack().Get<long>(1));
        Assert.Equal("[0 1 2]", (await DLTensor.LoadAsync(third)).ToString());
    }

    [Test]
    public static void AStreamIsUsedFromItsPositionAndLeftOpen()
    {
        using var t = Fixtures.Counting(3);
        using var stream = new MemoryStream();
        stream.WriteByte(9);
        t.Save(stream);
        stream.Position = 1;
        using var back = DLTensor.Load(stream, MapMode.Shared).As<int>();
        back[0] = 7;
        Assert.Equal(("[7 1 2]", stream.Length, 0), (back.ToString(), stream.Position, (int)(back.Address % 64)));
    }

    [Test]
    public static void ALargeTensorIsWrittenFromWhereItLiesAndReadWithNoArray()
    {
        using var t = DLTensor.Zeros<byte>(40 << 20);
        t[t.Length - 1] = 7;
        var pipe = new Pipe { Watched = (t.Address, t.Length) };
        t.Save(pipe);
        Assert.Equal(t.Length, pipe.WrittenInPlace);
        long before = GC.GetAllocatedBytesForCurrentThread();
        using var back = DLTensor.Load(pipe, copy: CopyMode.Never).As<byte>();
        Assert.True(GC.GetAllocatedBytesForCurrentThread() - before < 1 << 20);
        Assert.Equal((7, 0), (back[t.Length - 1], (int)(back.Address % 64)));
    }

    [Test]
    public static void FailuresKeepTheirCause()
    {
        using var t = Fixtures.Counting(400_000);
        foreach (FileFormat format in new[] { FileFormat.Npy, FileFormat.Npz })
        {
            var broken = new Pipe { Room = 1000 };
            Assert.Throws<EndOfStreamException>(() => t.Save(broken, format), "no room");
            Assert.Equal(1, broken.Refusals);
        }
        Pipe untouched = new() { Room = 0 }, cut = new();
        Assert.Throws<ArgumentException>(() => TensorBundle.Save(untouched, FileFormat.Npy, [new("a", t), new("b", t)]), "one tensor");
        Assert.Throws<ArgumentException>(() => t.Save(untouched, FileFormat.Safetensors, new() { ShardBytes = 9 }), "a stream");
        Assert.Equal(0, untouched.Refusals);
        t.Save(cut);
        cut.SetLength(5000);
        Assert.Throws<InvalidDataException>(() => DLTensor.Load(cut));
        Assert.Throws<InvalidDataException>(() => DLTensor.Load(new Pipe()), "the stream is at its end");
        Assert.Throws<ArgumentException>(() => t.Save(new MemoryStream([], writable: false)), "cannot be written");
    }

    [Test]
    public static void ASecondFileInAStreamIsNotLost()
    {
        using var scope = new TensorScope();
        foreach (FileFormat format in new[] { FileFormat.Npy, FileFormat.T7 })
        {
            using var stream = new MemoryStream();
            Fixtures.Counting(2).Save(stream, format);
            Fixtures.Counting(3).Save(stream, format);
            Assert.Throws<ArgumentException>(() => DLTensor.Load(new MemoryStream(stream.ToArray())), "more than one file");
            stream.Position = 0;
            TensorBundle one = TensorBundle.Open(stream), other = TensorBundle.OpenBytes(one.GetSkippedBytes(0));
            Assert.Equal(5, one.Get(one.Names[0]).Length + other.Get(other.Names[0]).Length);
        }
        foreach (FileFormat format in new[] { FileFormat.Npz, FileFormat.Safetensors })
        {
            var pipe = new Pipe();
            Fixtures.Counting(2).Save(pipe, format);
            Fixtures.Counting(3).Save(pipe, format);
            Assert.Throws<InvalidDataException>(() => TensorBundle.Open(pipe));
        }
    }

    [Test]
    public static void AWrongModeOrASecondFormatIsRefusedBeforeTheStreamIsTouched()
    {
        using var t = Fixtures.Counting(3);
        using var stream = new MemoryStream();
        Assert.Throws<ArgumentException>(() => t.Save(stream, FileFormat.Npy, new() { Format = FileFormat.Npz }), "Format is Npz");
        Assert.Throws<ArgumentException>(() => TensorBundle.SaveTree(stream, FileFormat.T7, new[] { t }, new() { Format = FileFormat.Npz }), "Format is Npz");
        t.Save(stream, FileFormat.Npy, new() { Format = FileFormat.Npy });
        stream.Position = 0;
        Assert.Throws<ArgumentException>(() => DLTensor.Load(stream, MapMode.Private), "use MapMode.Shared");
        using var back = DLTensor.Load(stream, MapMode.Private, CopyMode.Always);
        Assert.Equal(("[0 1 2]", false), (back.ToString(), back.IsReadOnly));
    }

    [Test]
    public static async Task ATokenEndsASaveAndALoad()
    {
        using var t = Fixtures.Counting(400_000);
        using var source = new CancellationTokenSource();
        var pipe = new Pipe { IsAsyncOnly = true, OnWrite = source.Cancel };
        Task save = t.SaveAsync(pipe, cancellationToken: source.Token);
        await Task.WhenAny(save);
        Task load = DLTensor.LoadAsync(pipe, cancellationToken: source.Token);
        await Task.WhenAny(load);
        Assert.Equal((true, true), (save.IsCanceled, load.IsCanceled));
    }

    /// <summary>Gives back what it was given, in short reads, as a socket does.</summary>
    private sealed class Pipe : Stream
    {
        private readonly MemoryStream _bytes = new();
        private int _read;

        /// <summary>A web server's streams refuse blocking calls.</summary>
        public bool IsAsyncOnly { get; init; }

        public long Room { get; init; } = long.MaxValue;

        public Action? OnWrite { get; init; }

        public (long Start, long Length) Watched { get; init; }

        public long WrittenInPlace { get; private set; }

        public int Refusals { get; private set; }

        public override bool CanRead => true;

        public override bool CanSeek => false;

        public override bool CanWrite => true;

        public override long Length => throw new NotSupportedException();

        public override long Position { get => throw new NotSupportedException(); set => throw new NotSupportedException(); }

        public override void Flush() => throw new NotSupportedException();

        public override long Seek(long offset, SeekOrigin origin) => throw new NotSupportedException();

        public override void SetLength(long value) => _bytes.SetLength(value);

        public override int Read(byte[] buffer, int offset, int count) => Read(buffer.AsSpan(offset, count));

        public override int Read(Span<byte> buffer) => IsAsyncOnly ? throw new InvalidOperationException() : Give(buffer);

        public override void Write(byte[] buffer, int offset, int count) => Write(buffer.AsSpan(offset, count));

        public override void Write(ReadOnlySpan<byte> buffer) => Take(IsAsyncOnly ? throw new InvalidOperationException() : buffer);

        public override async ValueTask<int> ReadAsync(Memory<byte> buffer, CancellationToken cancellationToken = default)
        {
            await Task.Yield();
            cancellationToken.ThrowIfCancellationRequested();
            return Give(buffer.Span);
        }

        public override async ValueTask WriteAsync(ReadOnlyMemory<byte> buffer, CancellationToken cancellationToken = default)
        {
            await Task.Yield();
            Take(buffer.Span);
        }

        private int Give(Span<byte> buffer)
        {
            int count = (int)Math.Min(Math.Min(buffer.Length, 50_001), _bytes.Length - _read);
            _bytes.GetBuffer().AsSpan(_read, count).CopyTo(buffer);
            _read += count;
            return count;
        }

        private unsafe void Take(ReadOnlySpan<byte> buffer)
        {
            if (_bytes.Length + buffer.Length > Room)
            {
                Refusals++;
                throw new EndOfStreamException("no room");
            }
            fixed (byte* first = buffer)
            {
                WrittenInPlace += (ulong)((long)first - Watched.Start) < (ulong)Watched.Length ? buffer.Length : 0;
            }
            _bytes.Write(buffer);
            OnWrite?.Invoke();
        }
    }
}
