// A service with two call sites that stall: Till PORT GATE LINKS ROUNDS WARM_ROUNDS LITTER
// It warms up, and once the file GATE exists, prints how many rounds of each site were slow.
import java.io.File;
import java.io.IOException;
import java.net.Socket;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;

public class Till {
    static final AtomicIntegerArray slow = new AtomicIntegerArray(2);
    static volatile Object litter;

    static void sendPart(Socket link, int size) throws IOException {
        link.getOutputStream().write(new byte[size]); // the write
    }

    static void checkout(Socket link) throws IOException {
        sendPart(link, 3); // checkout's head
        sendPart(link, 5); // checkout's body
    }

    static void audit(Socket link) throws IOException {
        link.getOutputStream().write(new byte[2]); // audit's head
        link.getOutputStream().write(new byte[6]); // audit's body
    }

    static void round(Socket link, int site) throws IOException {
        if (site == 0)
            checkout(link); // calls checkout
        else
            audit(link); // calls audit
        link.getInputStream().readNBytes(8);
    }

    static Void play(int port, int rounds, boolean isWarming) throws IOException {
        try (Socket link = new Socket("127.0.0.1", port)) {
            link.setTcpNoDelay(isWarming);
            sendPart(link, 8);
            link.getInputStream().readNBytes(8);
            for (int i = 0; i < rounds; i++) {
                long began = System.nanoTime();
                round(link, i % 2);
                if (!isWarming && System.nanoTime() - began > 5_000_000)
                    slow.incrementAndGet(i % 2);
            }
        }
        return null;
    }

    static ExecutorService threads() throws Exception {
        if (System.getProperty("virtual") == null)
            return Executors.newCachedThreadPool();
        return (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor")
            .invoke(null);
    }

    public static void main(String[] words) throws Exception {
        int port = Integer.parseInt(words[0]);
        play(port, Integer.parseInt(words[4]), true);
        System.out.println("ready");
        while (!new File(words[1]).exists())
            Thread.sleep(20);
        ExecutorService threads = threads();
        for (int i = Integer.parseInt(words[2]); i > 0; i--)
            threads.submit(() -> play(port, Integer.parseInt(words[3]), false));
        threads.shutdown();
        while (!threads.awaitTermination(1, TimeUnit.MILLISECONDS))
            for (int i = Integer.parseInt(words[5]) * 20000; i > 0; i--)
                litter = new int[64];
        System.out.println("slow " + slow.get(0) + " " + slow.get(1));
        Thread.sleep(60000);
    }
}
