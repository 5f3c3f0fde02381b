"""A TCP proxy on loopback that stands for a network that fails."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, target):
        host, port = target.rsplit(":", 1)
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock = threading.Lock()
        self._sockets = set()
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Breaks every connection, and each new one."""
        with self._lock:
            self._refusing = True
            for end in self._sockets:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def stall(self):
        """Delivers nothing, while the connections stay open."""
        self._flowing.clear()

    def restore(self):
        self._refusing = False
        self._flowing.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        self._flowing.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            with self._lock:
                if self._refusing:
                    return
                self._sockets |= {near, far}
            back = threading.Thread(target=self._copy, args=[far, near], daemon=True)
            back.start()
            self._copy(near, far)
            back.join()
            with self._lock:
                self._sockets -= {near, far}

    def _copy(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._flowing.wait()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
