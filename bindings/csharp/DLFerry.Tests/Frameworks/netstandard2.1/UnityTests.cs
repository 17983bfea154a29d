// What Unity asks of an assembly: that it compiles ahead of time, and that its domain can be unloaded.

using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using DLFerry.Interop;
using DLFerry.Remote;

namespace DLFerry.Tests;

internal static class UnityTests
{
    [Test]
    public static void TheAssemblyNeedsNoOther() =>
        Assert.Equal("netstandard", typeof(DLTensor).Assembly.GetReferencedAssemblies().Single().Name);

    [Test]
    public static void EveryCallbackIsStaticMarkedAndKeptAlive()
    {
        Delegate[] kept = [.. typeof(Callbacks).GetFields(BindingFlags.Static | BindingFlags.NonPublic).Select(field => field.GetValue(null)).OfType<Delegate>()];
        Assert.Equal(5, kept.Length);
        foreach (Delegate callback in kept)
        {
            Assert.True(callback.Method.IsStatic);
            Assert.Equal(callback.GetType(), callback.Method.GetCustomAttribute<MonoPInvokeCallbackAttribute>().Signature);
        }
    }

    [Test]
    public static void AConsumerFreesATensorAfterItsDomainIsGone()
    {
        // Later domains take the place of the earlier ones' code.
        nint[] handles = [.. Enumerable.Range(0, 3).Select(_ => (nint)(long)RunAndUnload<Lender>()!)];
        foreach (nint handle in handles)
        {
            using var t = DLTensor.Import(handle).As<int>();
            Assert.Equal(7, t.Value);
        }
    }

    [Test]
    public static void ASaveToAStreamAndTheWatchOnAStoreEndWithTheirDomain()
    {
        string name = (string)RunAndUnload<Saver>()!;
        Assert.Throws<FileNotFoundException>(() => TensorStore.Open(name));
    }

    [Test]
    public static void AWorkerThatLogsIsLeftBehindAndItsLocationGoesOn()
    {
        using var location = new Location(Server.Name);
        RunAndUnload<Server>();
        Negate(location);
    }

    [Test]
    public static void TheCollectorCanStopAWorkerThatHasLogged()
    {
        using var location = new Location("csharp collected");
        var lines = new Counter();
        using var worker = location.Serve(new() { OnLog = _ => lines.Add() });
        Negate(location);
        int before = GC.CollectionCount(GC.MaxGeneration);
        GC.Collect();
        Assert.True(lines.Count > 0 && GC.CollectionCount(GC.MaxGeneration) > before);
    }

    [Test]
    public static void TheCollectorFreesTheArraysThatADomainHadWrapped()
    {
        long before = GC.GetTotalMemory(forceFullCollection: true);
        for (int reload = 0; reload < 8; reload++)
        {
            RunAndUnload<Wrapper>();
        }
        // A conservative collector may keep a few of the sixteen.
        Assert.True(GC.GetTotalMemory(forceFullCollection: true) - before < 6 * Wrapper.Size);
    }

    [Test]
    public static void AProcessExitsThoughAWorkerThatHasLoggedIsLeft() => ExitsAfter(new Server());

    [Test]
    public static void AProcessExitsThoughATaskIsLeftWaiting() => ExitsAfter(new Awaiter());

    [Test]
    public static void UnloadingEndsAWaitAndClosesTheStore() => GoesAway((string)RunAndUnload<Waiter>()!);

    [Test]
    public static void UnloadingGivesUpTasksAndClosesTheStore() => GoesAway((string)RunAndUnload<Awaiter>()!);

    private static void GoesAway(string path) => Assert.True(SpinWait.SpinUntil(() => !File.Exists(path), TimeSpan.FromMinutes(1)));

    /// <summary>Runs a script in a child process, by running the calling test there.</summary>
    private static void ExitsAfter(Script script, [CallerMemberName] string test = "")
    {
        const string InChild = "DLFERRY_TEST_CHILD";
        if (Environment.GetEnvironmentVariable(InChild) is not null)
        {
            script.Run();
            return;
        }
        var start = new ProcessStartInfo(Process.GetCurrentProcess().MainModule.FileName)
        {
            Arguments = $"\"{typeof(UnityTests).Assembly.Location}\" {test}",
            Environment = { [InChild] = "1" },
            RedirectStandardOutput = true,
            UseShellExecute = false,
        };
        using var child = Process.Start(start);
        if (!child.WaitForExit(120_000))
        {
            child.Kill();
            throw new AssertionException("the process did not exit");
        }
        Assert.Equal(0, child.ExitCode, child.StandardOutput.ReadToEnd());
    }

    private static void Negate(Location location)
    {
        using var builder = new PlanBuilder("negate").Input("x", DType.Int32, 2).Op("Neg", ["x"], ["y"]).Output("y");
        using var result = location.Send(builder.Build()).Call(location.Send(Fixtures.Counting(2)))[0];
        Assert.Equal(-1, result.Get().As<int>()[1]);
    }

    /// <summary>Runs a script in a domain of its own, and gives what it left.</summary>
    private static object? RunAndUnload<T>() where T : Script
    {
        var domain = AppDomain.CreateDomain(typeof(T).Name);
        // Mono has this method, and .NET Standard does not declare it.
        MethodInfo create = typeof(AppDomain).GetMethod("CreateInstanceFromAndUnwrap", [typeof(string), typeof(string)]);
        var script = (Script)create.Invoke(domain, [typeof(T).Assembly.Location, typeof(T).FullName]);
        object? left = script.Run();
        AppDomain.Unload(domain);
        return left;
    }

    private abstract class Script : MarshalByRefObject
    {
        public abstract object? Run();
    }

    private sealed class Lender : Script
    {
        public override unsafe object Run()
        {
            int* value = (int*)System.Runtime.InteropServices.Marshal.AllocHGlobal(sizeof(int));
            *value = 7;
            return (long)DLTensor.Wrap(value, 1, [], release: () => Environment.FailFast("a release ran in a domain that is gone")).Export();
        }
    }

    private sealed class Wrapper : Script
    {
        public const int Size = 8 << 20;

        public override object? Run()
        {
            DLTensor.Wrap(new byte[Size], Size);
            DLTensor.Wrap(new byte[Size].AsMemory(), [Size]);
            return null;
        }
    }

    private sealed class Server : Script
    {
        public const string Name = "csharp reloaded";

        public override object? Run()
        {
            var lines = new Counter();
            var location = new Location(Name);
            location.Serve(new() { OnLog = _ => lines.Add() });
            Negate(location);
            Assert.True(lines.Count > 0);
            return null;
        }
    }

    private sealed class Awaiter : Script
    {
        public override object Run()
        {
            string path = Path.Combine(Path.GetTempPath(), $"dlferry-{Guid.NewGuid():N}");
            var store = TensorStore.OpenOrCreate(path, new() { Capacity = 1 << 20, MaxObjects = 100, Temporary = true });
            Task left = store.GetAsync("never"), woken = store.GetAsync("key");
            store.Put("key", Fixtures.Counting(1));
            woken.Wait();
            Assert.True(!left.IsCompleted);
            return path;
        }
    }

    private sealed class Saver : Script
    {
        private static DLTensor? s_pinned;

        public override object Run()
        {
            var store = Fixtures.SmallStore();
            store.Push("q/", 7);
            s_pinned = store.TakeOldest("q/");
            Assert.True(!s_pinned.Broadcast(1L << 45).SaveAsync(Stream.Null).Wait(200));
            return store.Name;
        }
    }

    private sealed class Waiter : Script
    {
        public override object Run()
        {
            string path = Path.Combine(Path.GetTempPath(), $"dlferry-{Guid.NewGuid():N}");
            var store = TensorStore.OpenOrCreate(path, new() { Capacity = 1 << 20, MaxObjects = 100, Temporary = true });
            var wait = Task.Factory.StartNew(() => store.Get("never", Timeout.InfiniteTimeSpan), TaskCreationOptions.LongRunning);
            Assert.True(!wait.Wait(200));
            return path;
        }
    }
}
