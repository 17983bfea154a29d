// Calls a native plug-in through P/Invoke, and owns the tensor that it returns.

using System.Runtime.InteropServices;
using DLFerry;

DLTensor<float> row;
using (DLTensor<float> image = Plugin.Render(480, 640))
{
    row = image[^1, ..4];
}
Console.WriteLine($"{row}, with {Plugin.Images()} image alive");
row.Dispose();
Console.WriteLine($"{Plugin.Images()} after its last view");

internal static class Plugin
{
    /// <summary>Import checks the tensor, and calls its deleter after the last user, or at once if it is not valid.</summary>
    public static DLTensor<float> Render(int height, int width) =>
        NewImage(height, width) is not 0 and nint image
            ? DLTensor.Import(image).As<float>()
            : throw new InvalidOperationException($"the plug-in cannot render {height} by {width} pixels");

    [DllImport("plugin", EntryPoint = "plugin_images")]
    public static extern int Images();

    [DllImport("plugin", EntryPoint = "plugin_render")]
    private static extern nint NewImage(int height, int width);
}
