using System.Runtime.CompilerServices;

namespace DLFerry.Tests;

/// <summary>A folder that goes away with its contents.</summary>
internal sealed class TempFolder : IDisposable
{
    private readonly DirectoryInfo _folder = Directory.CreateTempSubdirectory("dlferry-");

    public string this[string name] => Path.Combine(_folder.FullName, name);

    public void Dispose() => _folder.Delete(recursive: true);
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

    /// <summary>Runs <paramref name="action"/> in a frame of its own, then finalizes all that it dropped.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Collect(Action? action = null)
    {
        action?.Invoke();
        for (int round = 0; round < 2; round++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}
