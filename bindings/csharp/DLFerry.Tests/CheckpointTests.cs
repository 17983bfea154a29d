// Files that PyTorch and gguf wrote, and reading them without a mapping.

using static DLFerry.Tests.Fixtures;

namespace DLFerry.Tests;

internal static class CheckpointTests
{
    private static TensorBundle Open(string name) => TensorBundle.OpenVerified($"tests/data/checkpoints/{name}");

    private static float[] Floats(TensorBundle file, string name)
    {
        using var t = file.Read<float>(name);
        return t.ToArray();
    }

    [Test]
    public static void BothFormsOfAStateDictOpenWithTheirTiedWeights()
    {
        foreach (string name in new[] { "weights.pt", "legacy.pt" })
        {
            using var file = Open(name);
            using DLTensor embed = file.Get("embed.weight"), head = file.Get("head.weight"), steps = file.Get("steps");
            Assert.Sequence<string>(["embed.weight", "head.bias", "head.weight", "steps"], file.Names.Sorted());
            Assert.Equal((11f, true, 7L), (embed.As<float>()[3, 2], embed.SharesStorageWith(head), steps.As<long>().Value));
            Assert.Sequence<float>([0.5f, 1, 1.5f, 2], Floats(file, "head.bias"));
        }
    }

    [Test]
    public static void ATrainingCheckpointUnpacksAsATree()
    {
        using var file = Open("training.pt");
        using var tree = file.Unpack();
        Assert.Equal((3L, 0.25, "run"), (tree.Get<long>("epoch"), tree.Get<double>("args", "lr"), tree.Get<string>("args", "name")));
        Assert.Sequence<float>([1, 4, 7, 10], tree.Get<DLTensor<float>>("column").ToArray());
        Assert.Sequence<double>([2, 1], tree.Get<DLTensor<double>>("losses").ToArray());
        Assert.True(tree.Get<DLTensor>("column").SharesStorageWith(tree.Get<DLTensor>("model", "embed.weight")));
    }

    [Test]
    public static void AQuantisedMemberIsDecodedOrGivenAsItIsStored()
    {
        using var file = Open("tiny.gguf");
        Assert.Equal(("Q8_0", "IQ2_XXS", null), (file.GetEncoding("q8"), file.GetEncoding("iq2"), file.GetEncoding("norm")));
        Assert.Equal("llama", Json.Parse(file.Metadata)["general.architecture"]!.Text);
        Assert.Sequence<float>([0, 1, 2, 3, 4, 5], Floats(file, "half"));
        using var decoded = file.Get("q8").As<float>();
        using DLTensor<byte> blocks = file.GetRaw("q8"), opaque = file.GetRaw("iq2");
        Assert.Equal((-127f, 242f), (decoded[0, 0], decoded[1, 31]));
        Assert.Sequence<long>([2, 34], blocks.Shape);
        Assert.Sequence<byte>(new byte[66], opaque.ToArray());
        Assert.Throws<NotSupportedException>(() => file.Get("iq2"), "IQ2_XXS");
        Assert.Throws<KeyNotFoundException>(() => file.GetRaw("absent"), "absent");
    }

    [Test]
    public static void WhatIsReadIsWritableAndKeepsItsTree()
    {
        using var file = Open("training.pt");
        using var column = file.Read("column");
        Assert.Equal((DType.Float32, Origin.Allocated, true, false), (column.DType, column.Origin, column.IsContiguous, column.IsReadOnly));
        using var all = file.ReadAll(DType.Float64);
        using var tree = all.Unpack();
        Assert.Equal((3L, 7L), (tree.Get<long>("epoch"), tree.Get<DLTensor<long>>("model", "steps").Value));
        Assert.Sequence<double>([0.5, 1, 1.5, 2], tree.Get<DLTensor<double>>("model", "head.bias").ToArray());
        Assert.Throws<KeyNotFoundException>(() => file.Read("absent"), "absent");
    }

    [Test]
    public static void TargetsAreFilledOnlyIfEveryNameIsThere()
    {
        using var file = Open("weights.pt");
        double[] values = new double[12];
        using DLTensor<double> array = DLTensor.Wrap(values, 3, 4), turned = array.Transpose();
        using var other = Counting(1);
        Assert.Throws<KeyNotFoundException>(() => file.ReadInto([new("embed.weight", turned), new("absent", other)]), "absent");
        Assert.Sequence<double>(new double[12], values);
        file.ReadInto([new("embed.weight", turned)]);
        Assert.Sequence<double>([0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11], values);
    }
}
