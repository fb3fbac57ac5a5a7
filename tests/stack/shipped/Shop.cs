using System.Net.Sockets;

class Shop
{
    [System.Runtime.CompilerServices.MethodImpl(System.Runtime.CompilerServices.MethodImplOptions.NoInlining)]
    static void Save(Socket link)
    {
        link.Send(new byte[4]);
        link.Send(new byte[4]);
        link.Receive(new byte[8]);
    }

    static void Main(string[] arguments)
    {
        var link = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        if (arguments.Length > 0)
            link.NoDelay = true;
        link.Connect(System.Net.IPAddress.Loopback, 7000);
        var clock = System.Diagnostics.Stopwatch.StartNew();
        for (int i = 0; i < 40; i++)
            Save(link);
        System.Console.WriteLine(clock.ElapsedMilliseconds / 40);
        System.Threading.Thread.Sleep(300);
    }
}
