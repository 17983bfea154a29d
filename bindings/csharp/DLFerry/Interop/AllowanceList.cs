using DLFerry.Remote;

namespace DLFerry.Interop;

/// <summary>Allowances, with their plans held open until this is disposed: <c>fixed (dlf_allowance* raw = list)</c>.</summary>
internal readonly unsafe ref struct AllowanceList
{
    private readonly HeldArray<dlf_plan> _plans;
    private readonly Utf8Array _inputs;
    private readonly dlf_allowance[] _raw;

    internal AllowanceList(IEnumerable<Allowance> allowances, string name)
    {
        Allowance[] all = [.. allowances];
        foreach (Allowance allowance in all)
        {
            ThrowIfNull(allowance?.Plan, name);
            // The library takes 0 for no limit, which is the opposite of what a spent budget means.
            ThrowIfNegativeOrZero(allowance.MaxCalls ?? 1, nameof(Allowance.MaxCalls));
        }
        // One spare entry gives an empty array an address.
        _raw = new dlf_allowance[all.Length + 1];
        _inputs = new Utf8Array(all.Select(allowance => allowance.Input ?? ""), nameof(Allowance.Input));
        try
        {
            _plans = new(all.Select(allowance => allowance.Plan.Handle));
        }
        catch
        {
            _inputs.Dispose();
            throw;
        }
        fixed (dlf_plan** plans = _plans)
        fixed (byte** inputs = _inputs)
        {
            for (int index = 0; index < all.Length; index++)
            {
                _raw[index] = new()
                {
                    plan = plans[index],
                    input = all[index].Input is null ? null : inputs[index],
                    max_calls = all[index].MaxCalls ?? Native.DLF_NO_LIMIT,
                };
            }
        }
    }

    internal nuint Count => _plans.Count;

    public ref dlf_allowance GetPinnableReference() => ref _raw[0];

    public void Dispose()
    {
        _inputs.Dispose();
        _plans.Dispose();
    }
}
