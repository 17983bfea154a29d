namespace DLFerry.Tests;

/// <summary>A folder that goes away with its contents.</summary>
internal sealed class TempFolder : IDisposable
{
    private readonly DirectoryInfo _folder = Directory.CreateDirectory(Path.Combine(Path.GetTempPath(), $"dlferry-{Guid.NewGuid():N}"));

    public string this[string name] => Path.Combine(_folder.FullName, name);

    public void Dispose()
    {
        // Windows keeps a file for as long as a forgotten tensor maps it.
        Fixtures.Collect();
        _folder.Delete(recursive: true);
    }
}

/// <summary>Counts the calls of a release callback, from any thread.</summary>
internal sealed class Counter
{
    private int _count;

    public int Count => Volatile.Read(ref _count);

    public void Add() => Interlocked.Increment(ref _count);
}

internal static class Fixtures
{
    /// <summary>A row-major tensor of 0, 1, 2 and so on.</summary>
    public static DLTensor<int> Counting(params long[] shape) =>
        DLTensor.Wrap(Enumerable.Range(0, (int)shape.Aggregate(1L, (count, extent) => count * extent)).ToArray(), shape);

    public static TensorStore SmallStore() => TensorStore.CreateTemporary(new() { Capacity = 1 << 20, MaxObjects = 100 });

    /// <summary>Puts each number in a queue, as a tensor.</summary>
    public static void Push(this TensorStore store, string prefix, params int[] items) =>
        Array.ForEach(items, item => store.Put(store.NewKey(prefix), DLTensor.Wrap(new[] { item }, 1)));

    /// <summary>The number in such a tensor, which is then disposed.</summary>
    public static int Consume(IDisposable item)
    {
        using (item)
        {
            return ((DLTensor<int>)item)[0];
        }
    }

    /// <summary>Names in an order that no culture changes.</summary>
    public static string[] Sorted(this IEnumerable<string> names) => [.. names.OrderBy(name => name, StringComparer.Ordinal)];

    /// <summary>Runs <paramref name="action"/> on a thread that then ends, since Mono takes whatever is left on a stack for a reference.</summary>
    public static void OnAThread(Action action)
    {
        var task = new Task(action);
        var thread = new Thread(task.RunSynchronously);
        thread.Start();
        thread.Join();
        task.GetAwaiter().GetResult();
    }

    /// <summary>Runs <paramref name="action"/>, then finalizes all that it dropped.</summary>
    public static void Collect(Action? action = null)
    {
        if (action is not null)
        {
            OnAThread(action);
        }
        for (int round = 0; round < 2; round++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}
