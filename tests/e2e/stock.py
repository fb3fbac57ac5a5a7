"""Debian's nginx, php-fpm and memcached as they are installed, with PHP turned on as nginx says."""
import statistics

from harness import TREE

FOLDER = TREE / "tests/chain"
URL = "http://127.0.0.1/page.php?4"
SETTING = "Memcached::OPT_TCP_NODELAY, true"
CONFIGURE = rf"""
grep -q gunicorn /etc/nginx/sites-available/default ||
sed -i 's|server_name _;|& location ~ \\.php$ {{ include snippets/fastcgi-php.conf; \
    fastcgi_pass unix:/run/php/php8.2-fpm.sock; }} \
    location /py {{ proxy_pass http://unix:/run/gunicorn.sock; }}|' \
    /etc/nginx/sites-available/default
mkdir -p /var/www/html; cp {FOLDER}/page.php /var/www/html
"""
# With no systemd: in namespaces of their own, over folders of their own.
START = f"""
cp -a /etc/nginx/sites-available/default .
for folder in /run /var/log /var/www /var/lib/nginx /etc/nginx/sites-available; do
    mount -t tmpfs none $folder
done
cp default /etc/nginx/sites-available; mkdir /run/php /var/log/nginx
{CONFIGURE}
memcached -d -u memcache -l 127.0.0.1; php-fpm8.2; nginx
until curl -sf {URL}; do sleep 0.1; done
echo; echo ready; exec sleep infinity
"""


def held_line(name):
    lines = (FOLDER / name).read_text().splitlines()
    return next(f"{name}:{number}" for number, line in enumerate(lines, 1) if "held write" in line)


def page_ms(machine):
    times = machine.run("curl", "-sf", "-w", r"\n%{time_total}\n", *[URL] * 5).stdout.split()
    return statistics.median(map(float, times[1::2])) * 1000


def start_apart(machine, script):
    """Returns the words that run a program beside what the script starts, and nothing else."""
    netns = machine.netns()
    outer = machine.start(*netns.enter, "unshare", "--pid", "--kill-child", "--mount-proc", "sh",
                          "-ec", script)
    outer.wait_for("^ready$")
    return ["nsenter", "--target", machine.run("pgrep", "-P", outer.pid).stdout.strip(), "--net",
            "--pid", "--mount"]


def watch(machine, enter, words, *load):
    """The ended trace, as text, of what `load` does meanwhile."""
    trace = machine.start(*enter, *machine.command("-q", *words))
    trace.wait_for("^Tracing")
    machine.run(*enter, *load)
    machine.run(*enter, "pkill", "-INT", "-x", "nagleprobe")
    return trace.finish()
