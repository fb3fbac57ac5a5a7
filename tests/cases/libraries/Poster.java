// Poster PORT bad|fixed: posts 20 kB with OkHttp. Prints each round's milliseconds.
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketException;
import javax.net.SocketFactory;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.RequestBody;

public class Poster extends SocketFactory {
    public Socket createSocket() throws SocketException {
        Socket socket = new Socket();
        socket.setTcpNoDelay(true);
        return socket;
    }

    // OkHttp calls none of these.
    public Socket createSocket(String host, int port) { return null; }
    public Socket createSocket(InetAddress host, int port) { return null; }
    public Socket createSocket(String host, int port, InetAddress from, int own) { return null; }
    public Socket createSocket(InetAddress host, int port, InetAddress from, int own) { return null; }

    public static void main(String[] words) throws Exception {
        OkHttpClient.Builder builder = new OkHttpClient.Builder().proxy(java.net.Proxy.NO_PROXY);
        OkHttpClient web = (words[1].equals("fixed") ? builder.socketFactory(new Poster()) : builder).build();
        Request post = new Request.Builder().url("http://127.0.0.1:" + words[0])
            .post(RequestBody.create(null, new byte[20000])).build();
        for (int i = 0; i < 9; i++) {
            long began = System.nanoTime();
            web.newCall(post).execute().body().string(); // the held write
            System.out.println((System.nanoTime() - began) / 1e6);
        }
        System.exit(0);
    }
}
