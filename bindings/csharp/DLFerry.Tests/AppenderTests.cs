using System.Diagnostics;
using System.Runtime.InteropServices;
using static DLFerry.Tests.Fixtures;

namespace DLFerry.Tests;

internal static class AppenderTests
{
    private static int[] Rows(string path)
    {
        using var file = TensorBundle.Open(path);
        using var t = file.Read<int>("");
        return t.ToArray();
    }

    [Test]
    public static void RowsAreCastFlushedAndContinued()
    {
        using var folder = new TempFolder();
        string path = folder["log.npy"];
        using DLTensor<int> grid = Counting(2, 2), column = grid.Select(1, 1), wrong = Counting(3);
        var log = TensorAppender.Open(path, DType.Float32, [2]);
        log.Extend(grid);
        log.Flush(sync: true);
        Assert.Sequence<int>([0, 1, 2, 3], Rows(path));
        Assert.Throws<ArgumentException>(() => log.Append(wrong), "[3]");
        Assert.Throws<UnauthorizedAccessException>(() => TensorAppender.Open(path), "log.npy");
        log.Append(column);
        log.Dispose();
        log.Dispose();
        Assert.Throws<ObjectDisposedException>(() => log.Append(column), nameof(TensorAppender));

        using (var again = TensorAppender.Open(path, new() { Sync = true }))
        {
            again.Append(column);
            Assert.Equal((DType.Float32, 2L, 4L), (again.DType, again.RowShape.ToArray().Single(), again.Count));
        }
        Assert.Sequence<int>([0, 1, 2, 3, 1, 3, 1, 3], Rows(path));
        Assert.Throws<FileNotFoundException>(() => TensorAppender.Open(folder["absent.npy"]), "needs a dtype");
        Assert.Throws<FileNotFoundException>(() => TensorAppender.Open(folder["absent/log.npy"], DType.Int32, []), "absent");
    }

    [Test]
    public static void ThreadsShareOneUntilItIsDisposedUnderThem()
    {
        using var folder = new TempFolder();
        var log = TensorAppender.Open(folder["log.npy"], DType.Int32, []);
        int[] added = new int[4];
        Parallel.For(0, added.Length, writer =>
        {
            using var rows = DLTensor.Wrap(new[] { writer, writer });
            try
            {
                while (log.Count < 2000)
                {
                    log.Extend(rows);
                    added[writer] += 2;
                }
                log.Dispose();
            }
            catch (ObjectDisposedException)
            {
            }
        });
        int[] saved = Rows(folder["log.npy"]);
        Assert.True(saved.Length >= 2000 && saved.Length == added.Sum());
        Assert.Sequence<int>(added, [.. added.Select((_, writer) => saved.Count(row => row == writer))]);
    }

    [Test]
    public static void TheFinalizerFlushesOneThatIsForgotten()
    {
        using var folder = new TempFolder();
        using var row = Counting(2);
        Collect(() => TensorAppender.Open(folder["log.npy"], DType.Int32, [2]).Append(row));
        Assert.Sequence<int>([0, 1], Rows(folder["log.npy"]));
    }

    [Test]
    public static void AFileThatWasCutShortGivesItsWholeRowsOnRequest()
    {
        using var folder = new TempFolder();
        string path = folder["cut.npy"];
        using DLTensor<int> grid = Counting(3, 2), first = grid.Select(0, 0);
        File.WriteAllBytes(path, [.. grid.SaveBytes().ToArray().SkipLast(1)]);
        Assert.Throws<InvalidDataException>(() => TensorBundle.Open(path));
        Assert.Throws<InvalidDataException>(() => TensorAppender.Open(path));
        using (var file = TensorBundle.OpenWholeRows(path))
        {
            Assert.Equal("int32 [2, 2]", file.Describe("").ToString());
        }
        using (var log = TensorAppender.Open(path, new() { WholeRows = true }))
        {
            log.Append(first);
        }
        Assert.Sequence<int>([0, 1, 2, 3, 0, 1], Rows(path));
    }

    [Test]
    public static void AFailedLastFlushIsThrownOrElseTraced()
    {
        if (!RuntimeInformation.IsOSPlatform(OSPlatform.Linux))
        {
            throw new SkipException("it needs Linux's limit on the size of a file");
        }
        using var folder = new TempFolder();
        using var row = Counting(2);
        using var traced = new StringWriter();
        using var listener = new TextWriterTraceListener(traced);
        var open = new TensorAppender[2];
        Collect(() =>
        {
            for (int index = 0; index < open.Length; index++)
            {
                open[index] = TensorAppender.Open(folder[$"{index}.npy"], DType.Int32, [2]);
                open[index].Append(row);
            }
        });
        Trace.Listeners.Add(listener);
        using (new NoFileGrows())
        {
            Assert.Throws<IOException>(open[0].Dispose, "0.npy");
            Collect(() => open[1] = null!);
        }
        Trace.Listeners.Remove(listener);
        Assert.True(traced.ToString().Contains("1.npy"), $"\"{traced}\" mentions the file");
        open[0].Dispose();
        using var again = TensorAppender.Open(folder["0.npy"]);
        Assert.Equal(0, again.Count);
    }

    /// <summary>Fails this process's writes to files, until it is disposed.</summary>
    private sealed class NoFileGrows : IDisposable
    {
        private const int RLIMIT_FSIZE = 1, SIGXFSZ = 25, SIG_IGN = 1;

        private readonly ulong[] _limits = new ulong[2];
        private readonly nint _handler = signal(SIGXFSZ, SIG_IGN);

        public NoFileGrows() => Assert.True(getrlimit(RLIMIT_FSIZE, _limits) == 0 && setrlimit(RLIMIT_FSIZE, [0, _limits[1]]) == 0);

        public void Dispose()
        {
            Assert.Equal(0, setrlimit(RLIMIT_FSIZE, _limits));
            signal(SIGXFSZ, _handler);
        }

        [DllImport("libc.so.6")]
        private static extern int getrlimit(int resource, [Out] ulong[] limits);

        [DllImport("libc.so.6")]
        private static extern int setrlimit(int resource, ulong[] limits);

        [DllImport("libc.so.6")]
        private static extern nint signal(int number, nint handler);
    }
}
