// shop.py's application with a thread for each connection.
import java.net.ServerSocket;
import java.net.Socket;

public class Shop {
    static void handle(Socket peer) {
        try (Socket link = new Socket("127.0.0.1", 7000)) {
            link.setSoTimeout(60000);
            for (int count; (count = peer.getInputStream().read()) >= 0;) {
                while (count-- > 0) {
                    link.getOutputStream().write(new byte[4]);
                    link.getOutputStream().write(new byte[8]); // the held write
                    link.getInputStream().readNBytes(2);
                }
                peer.getOutputStream().write('!');
            }
        } catch (java.io.IOException error) {
            throw new RuntimeException(error);
        }
    }

    public static void main(String[] arguments) throws Exception {
        ServerSocket listener = new ServerSocket(8000);
        System.out.println("ready");
        while (true) {
            Socket peer = listener.accept();
            new Thread(() -> handle(peer)).start();
        }
    }
}
