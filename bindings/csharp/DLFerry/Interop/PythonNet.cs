// Calls python_net.py through whichever Python.NET the process has loaded, so that this assembly refers to none.
//
// A producer's deleter takes the GIL. In a finalizer that would wait for as long as the host keeps the GIL, and for
// ever once Python.NET's shutdown waits for finalizers. So a release only asks Python to drop the capsule.

using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.InteropServices;

namespace DLFerry.Interop;

internal sealed unsafe class PythonNet
{
    private const string Module = "_dlferry_python_net";

    // Python runs pending calls only on its main thread, and refuses them past a few dozen. The next call drops the rest.
    private static readonly ConcurrentQueue<nint> s_released = new();
    private static PythonNet? s_loaded;

    private readonly Type _object;
    private readonly MethodInfo _lock, _import, _compile, _convert, _invoke, _address, _allowThreads, _endAllowThreads, _atShutdown;
    private readonly Action _emptyQueue;

    private PythonNet(Assembly runtime)
    {
        Type Named(string name) => runtime.GetType($"Python.Runtime.{name}") ?? throw Lacks(name);
        MethodInfo Method(string type, string name, params Type[] parameters) => Named(type).GetMethod(name, parameters) ?? throw Lacks($"{type}.{name}");
        Exception Lacks(string name) => new NotSupportedException($"Python.NET {runtime.GetName().Version} has no {name}; expected version 3");

        _object = Named("PyObject");
        _lock = Method("Py", "GIL");
        _import = Method("Py", "Import", typeof(string));
        _compile = Method("PyModule", "FromString", typeof(string), typeof(string));
        _convert = Method("ConverterExtension", "ToPython", typeof(object));
        _invoke = Method("PyObject", "InvokeMethod", typeof(string), _object.MakeArrayType());
        _address = Method("PyObject", "get_Handle");
        _allowThreads = Method("PythonEngine", "BeginAllowThreads");
        _endAllowThreads = Method("PythonEngine", "EndAllowThreads", typeof(nint));
        _atShutdown = Method("PythonEngine", "AddShutdownHandler", Named("PythonEngine+ShutdownHandler"));
        _emptyQueue = (Action)Method("Finalizer", "Collect").CreateDelegate(typeof(Action), Method("Finalizer", "get_Instance").Invoke(null, null));
        IsInitialized = (Func<bool>)Method("PythonEngine", "get_IsInitialized").CreateDelegate(typeof(Func<bool>));
    }

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate int Question();

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate int Scheduler(nint function, nint argument);

    /// <summary>Python.NET, which must be running.</summary>
    internal static PythonNet Running
    {
        get
        {
            s_loaded ??= AppDomain.CurrentDomain.GetAssemblies()
                .Where(assembly => assembly.GetName().Name == "Python.Runtime")
                .Select(assembly => new PythonNet(assembly))
                .FirstOrDefault(python => python.IsInitialized());
            return s_loaded?.IsInitialized() == true
                ? s_loaded
                : throw new InvalidOperationException("Python.NET is not running; call PythonEngine.Initialize() first");
        }
    }

    private Func<bool> IsInitialized { get; }

    internal object ToNumPy(DLTensor tensor)
    {
        using IDisposable gil = Call(_lock, null);
        if (tensor.Origin == Origin.Store)
        {
            // The host may keep the GIL until its next call, and wait meanwhile for the room that its garbage has.
            WithoutGil(StoreWatch.LookNow);
        }
        using IDisposable module = Import();
        using var held = tensor.Hold();
        return Invoke(module, "to_numpy", (long)tensor.Export(), tensor.DType.ToString(), PythonGarbage.Lend(tensor.Handle));
    }

    /// <summary>Has Python keep an object's capsule, until the loan is released.</summary>
    internal Loan Borrow(object source)
    {
        if (!_object.IsInstanceOfType(source))
        {
            throw new ArgumentException($"source is a {source.GetType()}; expected a PyObject that has __dlpack__", nameof(source));
        }
        ThrowIf(IsDisposed(source), source);
        using IDisposable gil = Call(_lock, null);
        using IDisposable module = Import();
        Loan loan;
        Invoke(module, "hold", source, (long)&loan).Dispose();
        return loan;
    }

    internal bool IsDisposed(object pyObject) => (nint)_address.Invoke(pyObject, null)! == 0;

    /// <summary>Waits for the GIL, and does only what each call does first. It never throws.</summary>
    internal void Visit() => Reporting(() =>
    {
        using IDisposable gil = Call(_lock, null);
        if (IsInitialized())
        {
            Import().Dispose();
        }
    });

    /// <summary>Runs <paramref name="action"/> with the GIL let go, whether or not this thread has it.</summary>
    internal void WithoutGil(Action action)
    {
        using IDisposable gil = Call(_lock, null);
        object? state = _allowThreads.Invoke(null, null);
        try
        {
            action();
        }
        finally
        {
            _endAllowThreads.Invoke(null, [state]);
        }
    }

    internal void AtShutdown(Action handler) =>
        _atShutdown.Invoke(null, [handler.Method.CreateDelegate(_atShutdown.GetParameters()[0].ParameterType, handler.Target)]);

    /// <summary>Lets go of what the finalized PyObjects had. It needs the GIL.</summary>
    internal void EmptyQueue() => Reporting(_emptyQueue);

    /// <summary>The token of an array that has ended, or 0. It needs the GIL.</summary>
    internal long TakeEnded(IDisposable module)
    {
        long token;
        Invoke(module, "take_ended", (long)&token).Dispose();
        return token;
    }

    // What fails in the release of some other object is no failure of the call that came upon it.
    private static void Reporting(Action release)
    {
        try
        {
            release();
        }
        catch (Exception error)
        {
            DLTensor.ReportReleaseFailure(error);
        }
    }

    private static IDisposable Call(MethodInfo method, object? target, params object[] arguments) =>
        (IDisposable)method.Invoke(target, BindingFlags.DoNotWrapExceptions, null, arguments, null)!;

    // The module is not kept, since a PyObject does not outlast a restart of Python.NET.
    private IDisposable Import()
    {
        IDisposable module;
        try
        {
            module = Call(_import, null, Module);
        }
        catch (Exception error) when (error.GetType().Name == "PythonException")
        {
            using var source = new StreamReader(typeof(PythonNet).Assembly.GetManifestResourceStream("python_net.py")!);
            module = Call(_compile, null, Module, source.ReadToEnd());
        }
        while (s_released.TryDequeue(out nint token))
        {
            Invoke(module, "drop", (long)token).Dispose();
        }
        PythonGarbage.Settle(this, module);
        return module;
    }

    private IDisposable Invoke(IDisposable module, string function, params object[] values)
    {
        var arguments = (IDisposable?[])Array.CreateInstance(_object, values.Length);
        try
        {
            for (int index = 0; index < values.Length; index++)
            {
                // Of a PyObject it makes a new reference.
                arguments[index] = Call(_convert, null, values[index]);
            }
            return Call(_invoke, module, function, arguments);
        }
        finally
        {
            Array.ForEach(arguments, argument => argument?.Dispose());
        }
    }

    /// <summary>What <c>hold</c> fills in.</summary>
    [StructLayout(LayoutKind.Sequential)]
    internal readonly struct Loan
    {
        private readonly nint _token;
        private readonly dlf_desc* _tensor;
        private readonly nint _flags;
        private readonly nint _isInitialized, _addPendingCall, _drop;

        internal dlf_desc* Tensor => _tensor;

        internal ulong Flags => (ulong)_flags;

        /// <summary>It may run on any thread, and never waits for the GIL.</summary>
        internal void Release()
        {
            if (Marshal.GetDelegateForFunctionPointer<Question>(_isInitialized)() != 0)
            {
                s_released.Enqueue(_token);
                _ = Marshal.GetDelegateForFunctionPointer<Scheduler>(_addPendingCall)(_drop, _token);
            }
        }
    }
}
