using System.Collections.ObjectModel;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>What a <see cref="Finding"/> is about.</summary>
public enum FindingSubject
{
    /// <summary>A tensor.</summary>
    Tensor = Native.DLF_SUBJECT_TENSOR,

    /// <summary>Something that a file holds besides its tensors.</summary>
    Skipped = Native.DLF_SUBJECT_SKIPPED,

    /// <summary>A tree's structure or plain values.</summary>
    Tree = Native.DLF_SUBJECT_TREE,

    /// <summary>The metadata.</summary>
    Metadata = Native.DLF_SUBJECT_METADATA,

    /// <summary>Something that could not be read, and so was not compared.</summary>
    Unreadable = Native.DLF_SUBJECT_UNREADABLE,
}

/// <summary>One way in which two sources differ, or one thing that a conversion left out.</summary>
public sealed unsafe class Finding
{
    private Finding(dlf_finding* found)
    {
        Subject = (FindingSubject)found->subject;
        Name = Utf8.Decode(found->name);
        Text = Utf8.Decode(found->text);
        Elements = (long)found->elements;
        Largest = found->largest;
    }

    /// <summary>What it is about.</summary>
    public FindingSubject Subject { get; }

    /// <summary>The name of the tensor or the entry, the key of the metadata, or the place in the tree.</summary>
    public string Name { get; }

    /// <summary>What was found, for people.</summary>
    public string Text { get; }

    /// <summary>How many of a tensor's elements differ.</summary>
    public long Elements { get; }

    /// <summary>The largest difference among those, apart from NaNs; 0 if there is none.</summary>
    public double Largest { get; }

    /// <summary>The name and the text.</summary>
    public override string ToString() => Name == "" ? Text : $"{Name}: {Text}";

    /// <summary>Copies a list that the library has just returned, and frees it.</summary>
    internal static ReadOnlyCollection<Finding> TakeAll(dlf_findings* findings)
    {
        try
        {
            var all = new Finding[Native.dlf_findings_count(findings)];
            for (uint index = 0; index < all.Length; index++)
            {
                all[index] = new(Native.dlf_findings_get(findings, index));
            }
            return new(all);
        }
        finally
        {
            Native.dlf_findings_free(findings);
        }
    }
}
