// Channels PORT bad|fixed: writes twice with Netty, from outside its event loop. Prints each
// round's milliseconds.
import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.util.concurrent.Semaphore;

public class Channels extends ChannelInboundHandlerAdapter {
    static final Semaphore replies = new Semaphore(0);

    public void channelRead(ChannelHandlerContext context, Object reply) {
        replies.release();
    }

    public static void main(String[] words) throws Exception {
        Channel link = new Bootstrap().group(new NioEventLoopGroup(1)).channel(NioSocketChannel.class)
            .option(ChannelOption.TCP_NODELAY, words[1].equals("fixed")).handler(new Channels())
            .connect("127.0.0.1", Integer.parseInt(words[0])).sync().channel();
        for (int i = 0; i < 9; i++) {
            long began = System.nanoTime();
            link.writeAndFlush(Unpooled.wrappedBuffer(new byte[4])).sync();
            link.writeAndFlush(Unpooled.wrappedBuffer(new byte[8]));
            replies.acquire();
            System.out.println((System.nanoTime() - began) / 1e6);
        }
        System.exit(0);
    }
}
