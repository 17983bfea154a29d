// Puts batches of points in the plane, labelled 1 if they lie inside a circle.
//
//   dotnet Producer.dll STORE BATCHES

using System.Globalization;
using DLFerry;

const int Rows = 256;

using var store = TensorStore.Open(args[0]);
int batches = int.Parse(args[1], CultureInfo.InvariantCulture);

float[] points = new float[Rows * 2], labels = new float[Rows];
using var x = DLTensor.Wrap(points, Rows, 2);
using var y = DLTensor.Wrap(labels, Rows, 1);

for (int batch = 0; batch < batches; batch++)
{
    for (int row = 0; row < Rows; row++)
    {
        // Steps of these two irrational lengths cover the square evenly.
        double index = (batch * Rows) + row;
        double a = (index * 0.7548776662466927 % 1 * 2) - 1, b = (index * 0.5698402909980532 % 1 * 2) - 1;
        points[2 * row] = (float)a;
        points[(2 * row) + 1] = (float)b;
        labels[row] = (a * a) + (b * b) < 0.6 ? 1 : 0;
    }

    // While the store is full, this waits for the trainer.
    store.PutBundle($"batch/csharp/{batch}", [new("x", x), new("y", y)], timeout: TimeSpan.FromMinutes(2));
}

Console.WriteLine($"C# put {batches} batches");
