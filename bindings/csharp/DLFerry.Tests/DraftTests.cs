using static DLFerry.Tests.Fixtures;

namespace DLFerry.Tests;

internal static class DraftTests
{
    [Test]
    public static void AFileAppearsAtItsCommitAndItsViewsStillWriteToIt()
    {
        using var folder = new TempFolder();
        string path = folder["x.npy"];
        var draft = FileDraft.Create(path, DType.Int32, [3]);
        using var t = draft.Get().As<int>();
        t[0] = 5;
        Assert.True(!File.Exists(path));
        draft.Commit();
        Assert.Throws<ObjectDisposedException>(draft.Commit, nameof(FileDraft));
        draft.Dispose();
        Assert.Throws<ObjectDisposedException>(() => draft.Get());
        t[2] = 7;
        using var saved = DLTensor.Load(path).As<int>();
        Assert.Sequence<int>([5, 0, 7], saved.ToArray());
    }

    [Test]
    public static void SeveralMembersAreDeclaredWithMetadata()
    {
        using var folder = new TempFolder();
        string path = folder["x.safetensors"];
        using DLTensor grid = Counting(2, 3), zero = DLTensor.Zeros<double>();
        using (var draft = FileDraft.Create(path, [("grid", DType.Int32, [2, 3]), ("zero", DType.Float64, [])], new() { Metadata = """{"k": "v"}""" }))
        using (var target = draft.Bundle.Get("grid"))
        {
            grid.CopyTo(target);
            draft.Commit();
        }
        using TensorBundle file = TensorBundle.Open(path), expected = TensorBundle.Of([new("grid", grid), new("zero", zero)]);
        Assert.Equal((0, "v"), (TensorFile.Diff(file, expected).Count, Json.Parse(file.Metadata)["k"]!.Text));
    }

    [Test]
    public static void OneThatIsDisposedForgottenOrRefusedLeavesWhatWasThere()
    {
        using var folder = new TempFolder();
        string path = folder["x.npy"];
        using (var late = FileDraft.Create(path, DType.Int32, [3], new() { Overwrite = false }))
        {
            File.WriteAllText(path, "old");
            Assert.Throws<IOException>(late.Commit, "x.npy");
        }
        var draft = FileDraft.Create(path, DType.Int32, [3]);
        draft.Dispose();
        Assert.Throws<ObjectDisposedException>(draft.Commit);
        Collect(() => FileDraft.Create(path, DType.Int32, [3]));
        Assert.Throws<NotSupportedException>(() => FileDraft.Create(folder["x.npz"], DType.Int32, [3]), "npz");
        Assert.Throws<ArgumentNullException>(() => FileDraft.Create(path, [("a", DType.Int32, null!)]), "\"a\"");
        Assert.Equal(("old", path), (File.ReadAllText(path), Directory.GetFileSystemEntries(folder[""]).Single()));
    }
}
