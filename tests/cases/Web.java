import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;

public class Web {
    public static void main(String[] args) throws Exception {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
        var web = HttpServer.create(address, 4);
        web.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, 120);
            exchange.getResponseBody().write(new byte[120]);
            exchange.close();
        });
        web.start();
    }
}
