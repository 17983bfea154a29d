using System.Diagnostics;

namespace DLFerry.Tests;

internal static class Program
{
    /// <summary>Starts this program again, on the same runtime, as <see cref="UndisposedTests.Produce"/>.</summary>
    public static Process StartProducer(string store, bool waits)
    {
        using var self = Process.GetCurrentProcess();
        return Process.Start(new ProcessStartInfo(self.MainModule!.FileName, $"\"{typeof(Program).Assembly.Location}\" --produce {store} {waits}")
        {
            UseShellExecute = false,
        })!;
    }

    private static int Main(string[] filters)
    {
        if (filters is ["--produce", string store, string waits])
        {
            UndisposedTests.Produce(store, bool.Parse(waits));
            return 0;
        }
        return Runner.Run(filters);
    }
}
