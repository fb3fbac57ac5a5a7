import { connect, Socket } from "net"
import { publish } from "amqplib"

interface Cart {
  items: number
}

function save(link: Socket): void {
  publish(link, "head")
  publish(link, "body") // the held write
}

const link = connect(7000, "127.0.0.1")
const cart: Cart = { items: 0 }
const next = () => ++cart.items > 8 ? setTimeout(() => link.end(), 300) : save(link)
link.on("connect", () => setTimeout(next, 100)).on("data", next)
