// Interop.dll PRODUCER FILE: prints the tensor and writes it to the file.

using System.Runtime.InteropServices;
using DLFerry;

namespace Interop;

internal static class Consume
{
    private static void Main(string[] args)
    {
        nint producers = NativeLibrary.Load(Environment.GetEnvironmentVariable("INTEROP_PRODUCERS")!);
        NativeLibrary.SetDllImportResolver(typeof(Consume).Assembly, (_, _, _) => producers);

        Print(args[0], args[1]);
        GC.Collect();
        GC.WaitForPendingFinalizers();
        Console.WriteLine($"deletions {deletions(args[0])}");
    }

    private static void Print(string runtime, string path)
    {
        using var file = new BinaryWriter(File.Create(path));
        using var t = DLTensor.Import(produce(runtime, out nint address)).As<int>();
        Console.WriteLine($"ndim {t.Rank}");
        Console.WriteLine($"shape {t.Shape[0]} {t.Shape[1]}");
        for (long i = 0; i < t.Shape[0]; i++)
        {
            for (long j = 0; j < t.Shape[1]; j++)
            {
                Console.WriteLine($"({i}, {j}) = {t[i, j]}");
                file.Write(t[i, j]);
            }
        }
        Console.WriteLine(t.Address == address ? "in place" : "copied");
        Console.WriteLine($"deletions {deletions(runtime)}");
    }

    [DllImport("producers")]
    private static extern nint produce(string runtime, out nint address);

    [DllImport("producers")]
    private static extern int deletions(string runtime);
}
