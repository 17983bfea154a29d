// The C# process of main.cpp's test, which describes the steps. Its argument is the store's name.

using System.Text;
using DLFerry;

TimeSpan patience = TimeSpan.FromMinutes(2);
using var store = TensorStore.Open(args[0]);

using var matrix = DLTensor.Wrap([0, 1, 2, 3, 4, 5], 2, 3);
using var turned = matrix.Transpose();
using var half = DLTensor.Wrap([(Half)0.5]);
var signed = new PutOptions { Metadata = "csharp\0é"u8.ToArray() };
store.Put("csharp/größe", turned, signed);
store.PutBundle("csharp/bundle", [new("half", half), new("turned", turned)], signed);

foreach (string language in new[] { "cpp", "csharp", "lua" })
{
    using var tensor = store.Get($"{language}/größe", patience).As<int>();
    using var bundle = store.GetBundle($"{language}/bundle", patience);
    using var first = bundle.Get("half").As<Half>();
    using var second = bundle.Get("turned").As<int>();
    if (tensor is not { Origin: Origin.Store, Shape: [3, 2] } || tensor.ToArray() is not [0, 3, 1, 4, 2, 5]
        || first[0] != (Half)0.5 || second[2, 0] != 2 || Encoding.UTF8.GetString(bundle.Stored!.Metadata.Span) != $"{language}\0é")
    {
        throw new InvalidDataException($"what {language} put is wrong");
    }
}
store.Put("ready/csharp", half);

while (true)
{
    using var job = store.TakeOldest("job/", patience).As<long>();
    if (job.Value < 0)
    {
        using var unsealed = store.Create<byte>("unsealed/csharp", [1000]);
        store.Put("holding/csharp", half);
        store.Wait(["never"], patience);
        return;
    }
    using var result = store.Create<long>($"result/{job.Stored!.Key}", []);
    result.Value = 2 * job.Value;
    store.Seal(result);
}
