// The main thread keeps the GIL throughout, as a host does that never calls BeginAllowThreads.

using System.Runtime.CompilerServices;
using Python.Runtime;

namespace DLFerry.Tests;

internal static class PythonTests
{
    private static int Main(string[] filters)
    {
        using var early = Fixtures.Counting(1);
        Assert.Throws<InvalidOperationException>(() => early.ToNumPy(), "PythonEngine.Initialize");
        PythonEngine.Initialize();
        int status = Runner.Run(filters);

        // A shutdown waits for finalizers, with the GIL held. A tensor outlasts it, and Python.NET can start again.
        DLTensor survivor;
        using (PyModule python = Scope())
        {
            DLTensor.FromPython(python.Eval("np.ones(3)"));
            survivor = DLTensor.FromPython(python.Eval("np.full(1 << 20, 7)"));
        }
        // The sweeper is then waiting for the GIL.
        Array.ForEach([.. Enumerable.Range(0, 3).Select(_ => DLTensor.Empty<byte>(1 << 30))], large => large.Dispose());
        Thread.Sleep(100);
        PythonEngine.Shutdown();
        Assert.Equal(7, survivor.As<long>()[5]);
        PythonEngine.Initialize();
        Assert.Equal(7, (int)survivor.ToNumPy().item(5));
        PythonEngine.Shutdown();
        survivor.Dispose();
        return status;
    }

    [Test]
    public static void AnArrayViewsATensorAndKeepsItAlive()
    {
        using PyModule python = Scope();
        var released = new Counter();
        float[] values = [0, 1, 2, 3, 4, 5];
        using (var t = DLTensor.Wrap(values, [2, 3], release: released.Add))
        using (var view = t.Flip(1))
        using (PyObject array = view.ToNumPy())
        {
            python.Set("a", array);
            Assert.Equal(view.Address, python.Eval<long>("a.ctypes.data"));
        }
        Fixtures.Collect();
        python.Exec("row = a[1]; del a; row[0] = 50");
        Assert.Equal(("float32 [50.0, 4.0, 3.0]", 50, 0), (python.Eval<string>("f'{row.dtype} {row.tolist()}'"), values[5], released.Count));
        python.Exec("del row");
        Assert.Equal(1, released.Count);
    }

    [Test]
    public static void ATensorViewsAnArrayAndKeepsItAlive()
    {
        using PyModule python = Scope();
        python.Exec("a = np.arange(12.0).reshape(3, 4).copy(); alive = weakref.ref(a)");
        DLTensor<double> t;
        using (PyObject array = python.Eval("a.T[::-1, 1:]"))
        {
            t = DLTensor.FromPython(array).As<double>();
        }
        Assert.Equal((python.Eval<long>("a[1:, 3:].ctypes.data"), false), (t.Address, t.IsReadOnly));
        python.Exec("del a");
        t[0, 1] = -1;
        Assert.Equal(-1, python.Eval<double>("alive().item(2, 3)"));
        t.Dispose();
        Assert.True(python.Eval<bool>("alive() is None"));
    }

    [Test]
    public static void ReadOnlyStaysSoBothWays()
    {
        using PyModule python = Scope();
        using var store = Fixtures.SmallStore();
        store.Push("q/", 7);
        using var stored = store.TakeOldest("q/");
        using PyObject array = stored.ToNumPy();
        python.Set("a", array);
        Assert.Throws<PythonException>(() => python.Exec("a[0] = 1"), "read-only");
        Assert.Throws<PythonException>(() => python.Exec("a.setflags(write=True)"), "WRITEABLE");
        using var back = DLTensor.FromPython(array);
        Assert.Equal((true, stored.Address), (back.IsReadOnly, back.Address));
    }

    [Test]
    public static void EveryDTypeAndEdgeShapeGoesThereAndBack()
    {
        string[] names = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64", "complex64", "complex128"];
        foreach (string name in names)
        {
            foreach (long[] shape in new long[][] { [], [0, 3], [2, 3] })
            {
                using var t = DLTensor.Zeros(DType.Parse(name), shape);
                using PyObject array = t.ToNumPy();
                using var back = DLTensor.FromPython(array);
                Assert.Equal((name, t.DType), (array.GetAttr("dtype").ToString(), back.DType));
                Assert.Sequence(shape, back.Shape);
            }
        }
    }

    [Test]
    public static void WhatCannotBeViewedIsRefusedAndNothingIsKept()
    {
        using PyModule python = Scope();
        var released = new Counter();
        using (var t = DLTensor.Wrap([(BFloat16)1.5f], [1], release: released.Add))
        {
            Assert.Throws<PythonException>(() => t.ToNumPy(), "ml_dtypes");
            python.Exec("import ml_dtypes");
            using PyObject array = t.ToNumPy();
            Assert.Equal("[1.5]", array.ToString());
        }
        // The exception's traceback had the first export.
        Fixtures.Collect();
        Finalizer.Instance.Collect();
        Assert.Equal(1, released.Count);

        using var packed = DLTensor.Zeros(DType.Parse("float4_e2m1fn"), 2);
        using var far = DLTensor.Wrap(64, null, DType.Int8, [1], device: new(DeviceType.Cuda, 0));
        Assert.Throws<NotSupportedException>(() => packed.ToNumPy(), "cast it");
        Assert.Throws<NotSupportedException>(() => far.ToNumPy(), "cannot reach");
        Assert.Throws<PythonException>(() => DLTensor.FromPython(python.Eval("[1]")), "list has no __dlpack__");
        Assert.Throws<ArgumentException>(() => DLTensor.FromPython("text"), "expected a PyObject");
        Assert.Throws<PythonException>(() => DLTensor.FromPython(python.Eval("np.ma.array([1, 2], mask=[0, 1])")), "masked elements");
        PyObject unmasked = python.Eval("np.ma.array([1, 2], mask=[0, 0])");
        using var whole = DLTensor.FromPython(unmasked);
        Assert.Equal("[1 2]", whole.ToString());
        unmasked.Dispose();
        Assert.Throws<ObjectDisposedException>(() => DLTensor.FromPython(unmasked), "PyObject");
    }

    [Test]
    public static void AProducerFromBeforeDLPack1IsViewed()
    {
        using PyModule python = Scope();
        python.Exec("import types; old = types.SimpleNamespace(__dlpack__=(lambda a: lambda: a.__dlpack__())(np.arange(3)))");
        using var t = DLTensor.FromPython(python.Eval("old"));
        Assert.Equal("[0 1 2]", t.ToString());
    }

    [Test]
    public static void TheCollectorReleasesArraysWithoutTheGil()
    {
        using PyModule python = Scope();
        python.Exec("arrays = [np.zeros(1) for _ in range(1000)]; alive = list(map(weakref.ref, arrays))");
        var tensors = new List<DLTensor>();
        while (tensors.Count < 1000)
        {
            using PyObject array = python.Eval("arrays.pop()");
            tensors.Add(DLTensor.FromPython(array));
        }
        Fixtures.Collect(tensors.Clear);
        // They are more than Python has room for pending calls.
        using var t = Fixtures.Counting(1);
        ((PyObject)t.ToNumPy()).Dispose();
        Assert.Equal(0, python.Eval<int>("len(set(map(id, map(weakref.ref.__call__, alive)))) - 1"));
    }

    [Test]
    public static void OtherThreadsTakeTheGilByThemselves()
    {
        nint state = PythonEngine.BeginAllowThreads();
        try
        {
            Parallel.For(0, 200, count =>
            {
                using var t = DLTensor.Wrap([count]);
                using DLTensor back = DLTensor.FromPython((PyObject)t.ToNumPy());
                Assert.Equal(count, back.As<int>()[0]);
            });
        }
        finally
        {
            PythonEngine.EndAllowThreads(state);
        }
    }

    [Test]
    public static void UndisposedArraysDoNotStallAStore()
    {
        // The host waits for the store with the GIL, and then without it.
        Consume(inBatches: false);
        nint state = PythonEngine.BeginAllowThreads();
        try
        {
            Consume(inBatches: false);
            Consume(inBatches: true);
        }
        finally
        {
            PythonEngine.EndAllowThreads(state);
        }
    }

    [Test]
    public static void UndisposedArraysDoNotPileUp()
    {
        var released = new Counter();
        byte[] memory = new byte[16 << 20];
        for (int count = 0; count < 40; count++)
        {
            using var t = DLTensor.Wrap(memory, [memory.Length], release: released.Add);
            Assert.Equal(0, First(t));
            Assert.True(count - released.Count <= 16);
            Thread.Sleep(5);
        }
    }

    [Test]
    public static void UndisposedSourcesDoNotPileUp()
    {
        using PyModule python = Scope();
        python.Exec("alive = weakref.WeakValueDictionary()");
        for (int count = 0; count < 40; count++)
        {
            DLTensor.FromPython(python.Eval($"alive.setdefault({count}, np.empty(16 << 20, 'u1'))")).Dispose();
            Assert.True(python.Eval<int>("len(alive)") <= 16);
            Thread.Sleep(5);
        }
    }

    [Test]
    public static void DisposedArraysAndSourcesPromptNoCollection()
    {
        using PyModule python = Scope();
        int before = GC.CollectionCount(1);
        for (int count = 0; count < 100; count++)
        {
            using PyObject source = python.Eval("np.empty(8 << 20, 'u1')");
            using var t = DLTensor.FromPython(source);
            using PyObject array = t.ToNumPy();
            Thread.Sleep(2);
        }
        Assert.True(GC.CollectionCount(1) - before <= 1);
    }

    /// <summary>Takes 40 frames from a store with room for ten. A batch keeps its arrays until they fill the store.</summary>
    private static void Consume(bool inBatches)
    {
        TimeSpan patience = TimeSpan.FromSeconds(20);
        using var store = TensorStore.CreateTemporary(new() { Capacity = 64 << 20 });
        var camera = Task.Run(() =>
        {
            using var frame = DLTensor.Zeros<byte>(1080 * 1920 * 3);
            for (int count = 0; count < 40; count++)
            {
                frame[0] = (byte)count;
                store.Put(store.NewKey("frames/"), frame, timeout: patience);
            }
        });
        var kept = new List<object>();
        for (int count = 0; count < 40; count++)
        {
            using var frame = store.TakeOldest("frames/", patience);
            Assert.Equal(count, First(frame, inBatches ? kept : null));
            if (kept.Count == 10)
            {
                kept.Clear();
            }
        }
        camera.Wait();
    }

    // The method that `dynamic` looks up keeps the array too.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static int First(DLTensor t, List<object>? kept = null)
    {
        using (Py.GIL())
        {
            dynamic array = t.ToNumPy();
            kept?.Add((object)array);
            return (int)array.item(0);
        }
    }

    private static PyModule Scope()
    {
        PyModule python = Py.CreateScope();
        python.Exec("import weakref, numpy as np");
        return python;
    }
}
