# shellcheck shell=bash disable=SC2154,SC2034,SC2016
# Part of scripts/test-exports: a job for each package with which the rule was worked out. A server starts with its stock
# configuration. Where that serves nothing, the job adds a file as a volume would.

# The known misses, each with what makes it work.
ALSO_NEEDS+=(
  [apache2]="/bin/sh --package coreutils" [bird2]="/bin/sh /usr/bin/getent --package coreutils"
  [graphviz]=/usr/lib/x86_64-linux-gnu/graphviz [lighttpd]="/bin/sh --package perl-base" [mariadb-server]=/var/lib/mysql
  [nsd]=/etc/nsd [postgresql-17]=/bin/sh
)
# The only shells, su, apt and perl that may appear, because they were named or because all of a package's programs are scripts.
CALLED_FOR+=([bash]=bash [zsh]=zsh [perl]=perl [libpq-dev]=perl)

job_iptables() {
  local back_end
  for back_end in "" -nft -legacy; do
    inside "/usr/sbin/iptables$back_end" -t nat -A OUTPUT -p tcp --dport 80 -m comment --comment web -j DNAT --to 10.0.0.1:8080
    inside "/usr/sbin/iptables$back_end-save" | tee /dev/stderr | grep -e '-p tcp .*--dport 80 .*DNAT'
    inside "/usr/sbin/iptables$back_end-save" | inside "/usr/sbin/iptables$back_end-restore"
  done
}

job_ipset() {
  inside /usr/sbin/ipset create services hash:ip,port
  inside /usr/sbin/ipset add services 10.0.0.1,tcp:http
  inside /usr/sbin/ipset list | grep 10.0.0.1,tcp:80
}

job_nftables() {
  inside /usr/sbin/nft -f /etc/nftables.conf
  inside /usr/sbin/nft add rule inet filter input tcp dport https ct state new accept
  inside /usr/sbin/nft list ruleset | grep 'dport 443'
}

job_conntrack() {
  inside /usr/sbin/conntrack -I -p udp -s 10.0.0.1 -d 10.0.0.2 --sport 1 --dport 53 --timeout 60
  inside /usr/sbin/conntrack -L | grep 'udp.*dport=53'
  inside /usr/sbin/conntrack -D -p udp --dport 53
}

job_keepalived() {
  ip link add one type veth peer two
  ip address add 10.0.0.1/24 dev one
  ip link set one up
  ip link set two up
  printf '%s\n' 'vrrp_instance api {' 'interface one' 'virtual_router_id 1' 'advert_int 0.2' 'version 3' \
    'virtual_ipaddress {' 10.0.0.9 '}' '}' | provide /etc/keepalived/keepalived.conf
  inside /usr/sbin/keepalived --dont-fork --log-console --vrrp &
  wait_for 20 sh -c 'ip address | grep 10.0.0.9'
}

job_dnsmasq() {
  inside /usr/sbin/dnsmasq --keep-in-foreground --log-facility=- --address=/api.test/10.0.0.9 &
  wait_for 10 client dig +tries=1 +time=1 @127.0.0.1 api.test
  client dig +short @127.0.0.1 api.test | grep -x 10.0.0.9
}

# -x leaves the machine's clock alone.
job_chrony() {
  echo 'local stratum 8' | provide /etc/chrony/conf.d/local.conf
  inside /usr/sbin/chronyd -d -x &
  wait_for 10 inside /usr/bin/chronyc tracking
  inside /usr/bin/chronyc tracking | grep 'Stratum *: 8'
}

job_git() {
  inside /usr/bin/git init /tmp/origin
  echo hello | provide /tmp/origin/file
  inside /usr/bin/git -C /tmp/origin add file
  inside /usr/bin/git -C /tmp/origin -c user.name=test -c user.email=test@example.com commit -m first
  inside /usr/bin/git -C /tmp/origin update-server-info
  serve_files
  inside /usr/bin/git clone http://localhost:8000/origin/.git /tmp/clone
  grep hello "$scratch/root/tmp/clone/file"
}

job_python3() {
  serve_files
  inside /usr/bin/python3 -c '
import datetime, sqlite3, ssl, urllib.request, zoneinfo
assert urllib.request.urlopen("http://localhost:8000").status == 200
assert ssl.create_default_context().get_ca_certs() or ssl.get_default_verify_paths().capath
assert sqlite3.connect(":memory:").execute("select 6 * 7").fetchone() == (42,)
assert datetime.datetime.fromtimestamp(0, zoneinfo.ZoneInfo("Europe/Paris")).hour == 1'
}

job_postgresql-17() {
  local programs=/usr/lib/postgresql/17/bin user
  user=$(client id -u postgres):$(client id -g postgres)
  as=$user inside $programs/initdb /tmp/data
  as=$user inside $programs/postgres -D /tmp/data -k /tmp &
  wait_for 20 client $programs/pg_isready -h 127.0.0.1
  client $programs/psql -h 127.0.0.1 -U postgres -Atc 'create extension pgcrypto' -c "select length(digest('a', 'sha256'))" | grep -x 32
}

job_default-jre-headless() {
  provide /tmp/Job.java <<'END'
public class Job {
  public static void main(String[] words) throws Exception {
    var image = new java.awt.image.BufferedImage(8, 8, java.awt.image.BufferedImage.TYPE_INT_RGB);
    System.out.println("wrote " + javax.imageio.ImageIO.write(image, "jpg", new java.io.File("/tmp/a.jpg")));
    var trust = javax.net.ssl.TrustManagerFactory.getInstance("PKIX");
    trust.init((java.security.KeyStore) null);
    System.out.println("trusts " + ((javax.net.ssl.X509TrustManager) trust.getTrustManagers()[0]).getAcceptedIssuers().length);
  }
}
END
  inside /usr/bin/java /tmp/Job.java | xargs | grep 'wrote true trusts [1-9]'
}

job_haproxy() {
  printf '%s\n' 'frontend web' 'mode http' 'bind :80' 'http-request return status 200 content-type text/plain string hello' |
    provide /tmp/web.cfg
  serve haproxy /usr/sbin/haproxy -W -db -f /etc/haproxy/haproxy.cfg -f /tmp/web.cfg -p /run/haproxy.pid
  wait_for 10 client curl --fail http://127.0.0.1/
}

job_nginx() {
  echo hello | provide /var/www/html/page
  serve nginx /usr/sbin/nginx -g 'daemon off;'
  wait_for 10 client curl --fail http://127.0.0.1/page
}

job_redis-server() {
  serve redis-server /usr/bin/redis-server /etc/redis/redis.conf --daemonize no
  wait_for 10 client redis-cli ping
  client redis-cli save | grep -x OK
}

job_curl() {
  echo hello | provide /tmp/page
  serve_files
  inside /usr/bin/curl --fail http://localhost:8000/page | grep hello
}

job_openssl() {
  inside /usr/bin/openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout /tmp/key -out /tmp/certificate
  provide /tmp/root.crt <"$stage/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt"
  inside /usr/bin/openssl verify /tmp/root.crt
}

job_iproute2() {
  inside /usr/sbin/ip link add one type veth peer two
  inside /usr/sbin/ip route add 10.0.0.0/8 dev lo proto bird
  inside /usr/sbin/ip route | grep 'proto bird'
}

job_file() {
  echo hello | gzip | provide /tmp/packed
  inside /usr/bin/file /tmp/packed | grep 'gzip compressed'
}

job_sqlite3() {
  inside /usr/bin/sqlite3 /tmp/db 'create table t (x); insert into t values (42); select x from t' | grep -x 42
}

job_jq() {
  echo '{"a": "hello"}' | inside /usr/bin/jq --exit-status '.a | test("l+o")'
}

job_apache2() {
  echo hello | provide /var/www/html/page
  serve apache2 /usr/sbin/apachectl -DFOREGROUND
  wait_for 10 client curl --fail http://127.0.0.1/page
}

job_lighttpd() {
  echo hello | provide /var/www/html/page
  serve lighttpd /usr/sbin/lighttpd -D -f /etc/lighttpd/lighttpd.conf
  wait_for 10 client curl --fail http://127.0.0.1/page
}

# Its stock configuration needs a trust anchor, which its unit fetches from the network.
job_unbound() {
  printf '%s\n' server: 'local-data: "api.test. A 10.0.0.9"' | provide /tmp/dns.conf
  serve unbound /usr/sbin/unbound -d -p -c /tmp/dns.conf
  wait_for 10 sh -c "chroot $stage dig +short +tries=1 +time=1 @127.0.0.1 api.test | grep -x 10.0.0.9"
}

job_bind9() {
  serve named /usr/sbin/named -f -u bind
  listens 53
  client dig +short @127.0.0.1 chaos txt version.bind | grep Debian
}

job_bind9-dnsutils() {
  client dnsmasq --no-daemon --address=/api.test/10.0.0.9 &
  wait_for 10 client dig +tries=1 +time=1 @127.0.0.1 api.test
  inside /usr/bin/dig +short api.test | grep -x 10.0.0.9
}

job_memcached() {
  serve memcached /usr/bin/memcached -u memcache
  wait_for 10 client socat /dev/null tcp:127.0.0.1:11211
  printf 'set a 0 0 5\r\nhello\r\nget a\r\n' | client socat - tcp:127.0.0.1:11211 | grep hello
}

job_mosquitto() {
  serve mosquitto /usr/sbin/mosquitto -c /etc/mosquitto/mosquitto.conf
  wait_for 10 client socat /dev/null tcp:127.0.0.1:1883
  # A CONNECT packet, which draws a CONNACK.
  (printf '\x10\x0d\0\4MQTT\4\2\0\0\0\1a' && sleep 1) | client socat - tcp:127.0.0.1:1883 | od -An -tx1 | grep '20 02 00 00'
}

job_rsync() {
  echo hello | provide /tmp/from/file
  inside /usr/bin/rsync --archive --compress /tmp/from/ /tmp/to
  grep hello "$scratch/root/tmp/to/file"
}

job_socat() {
  serve_files
  inside /usr/bin/socat tcp-listen:http,fork tcp:localhost:8000 &
  wait_for 10 client curl --fail http://127.0.0.1/
}

job_openssh-server() {
  client ssh-keygen -q -t ed25519 -N '' -f /dev/shm/key
  serve ssh /usr/sbin/sshd -D -e -h /dev/shm/key
  wait_for 10 client ssh-keyscan 127.0.0.1
  client ssh-keyscan 127.0.0.1 | grep ssh-ed25519
}

job_tcpdump() {
  inside /usr/bin/tcpdump -i lo -c 1 -l tcp port http >"$scratch/packets" &
  wait_for 10 sh -c "chroot $stage curl http://127.0.0.1/; grep 'localhost.http' $scratch/packets"
}

job_nmap() {
  serve_files
  inside /usr/bin/nmap -n -sT -p 8000 --script http-title 127.0.0.1 | grep 'Directory listing'
}

job_wget() {
  echo hello | provide /tmp/page
  serve_files
  inside /usr/bin/wget -O - http://localhost:8000/page | grep hello
}

job_ruby() {
  inside /usr/bin/ruby -r json -r yaml -r openssl -e 'puts YAML.load("a: 1").to_json, OpenSSL::Digest.hexdigest("SHA256", "")' |
    xargs | grep '{a:1} e3b0'
}

job_php-cli() {
  inside /usr/bin/php -r 'echo json_encode([ctype_digit("1"), date("H", 0), posix_getuid()]);' | grep -F '[true,"00",0]'
}

job_perl() {
  inside /usr/bin/perl -MJSON::PP -MDigest::SHA=sha256_hex -MPOSIX -e 'print encode_json([sha256_hex("")])' | grep e3b0
}

job_nodejs() {
  serve_files
  inside /usr/bin/node -e 'fetch("http://127.0.0.1:8000").then(answer => console.log(answer.status))' | grep -x 200
}

job_e2fsprogs() {
  inside /usr/sbin/mkfs.ext4 /tmp/disk 16M
  inside /usr/sbin/e2fsck -fn /tmp/disk
}

job_gnupg() {
  inside /usr/bin/gpg --batch --passphrase '' --quick-generate-key test@example.com ed25519
  echo hello | inside /usr/bin/gpg --clearsign | inside /usr/bin/gpg --verify
}

job_imagemagick() {
  inside /usr/bin/convert -size 64x64 gradient:red-blue -resize 50% /tmp/a.png
  inside /usr/bin/identify /tmp/a.png | grep 'PNG 32x32'
}

job_squid() {
  serve_files
  serve squid /usr/sbin/squid --foreground -sYC
  wait_for 30 client curl --fail --proxy 127.0.0.1:3128 http://127.0.0.1:8000/
}

job_tinyproxy() {
  serve_files
  serve tinyproxy /usr/bin/tinyproxy -d
  wait_for 10 client curl --fail --proxy 127.0.0.1:8888 http://127.0.0.1:8000/
}

job_nsd() {
  printf '%s\n' 'test. 60 SOA ns root 1 60 60 60 60' 'api.test. 60 A 10.0.0.9' | provide /tmp/zone
  printf '%s\n' zone: 'name: test' 'zonefile: /tmp/zone' | provide /etc/nsd/nsd.conf.d/test.conf
  serve nsd /usr/sbin/nsd -d -P ''
  wait_for 10 sh -c "chroot $stage dig +short +tries=1 +time=1 @127.0.0.1 api.test | grep -x 10.0.0.9"
}

job_bird2() {
  ip address add 10.0.0.1/24 dev lo
  inside /usr/lib/bird/prepare-environment
  serve bird /usr/sbin/bird -f -u bird -g bird
  wait_for 10 inside /usr/sbin/birdc show protocols
  inside /usr/sbin/birdc show protocols | grep 'kernel1 .* up'
}

job_stunnel4() {
  serve_files
  client openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout /dev/shm/key -out /dev/shm/certificate
  printf '%s\n' 'foreground = yes' '[web]' 'accept = 127.0.0.1:443' 'connect = 8000' 'cert = /dev/shm/certificate' 'key = /dev/shm/key' |
    provide /tmp/tls.conf
  inside /usr/bin/stunnel4 /tmp/tls.conf &
  wait_for 10 client curl --fail --insecure https://127.0.0.1/
}

job_openvpn() {
  inside /usr/sbin/openvpn --genkey secret /tmp/key
  inside /usr/sbin/openvpn --test-crypto --secret /tmp/key --cipher AES-256-CBC --verb 0
}

job_gawk() {
  inside /usr/bin/gawk --load ordchr --include join 'BEGIN { split("6 7", n); print chr(65) join(n, 1, 2, "-") }' | grep -x A6-7
}

job_tcl() {
  echo 'package require msgcat; puts [clock format 0 -timezone :Europe/Paris -format %H]' | provide /tmp/job.tcl
  inside /usr/bin/tclsh /tmp/job.tcl | grep -x 01
}

job_lua5.4() {
  inside /usr/bin/lua5.4 -e 'print(("%d"):format(6 * 7))' | grep -x 42
}

job_xfsprogs() {
  truncate --size 300M "$scratch/root/tmp/disk"
  inside /usr/sbin/mkfs.xfs /tmp/disk
  inside /usr/sbin/xfs_repair -n -f /tmp/disk
}

job_zstd() {
  echo hello | inside /usr/bin/zstd | inside /usr/bin/zstd --decompress | grep -x hello
}

job_graphviz() {
  echo 'digraph { old -> new }' | inside /usr/bin/dot -Tsvg | grep '>new</text>'
}

job_ghostscript() {
  inside /usr/bin/gs -q -sDEVICE=pdfwrite -o /tmp/a.pdf -c '/Helvetica 12 selectfont 9 9 moveto (hello) show showpage'
  grep -a %PDF "$scratch/root/tmp/a.pdf"
}

job_sox() {
  inside /usr/bin/sox -n /tmp/a.flac synth 1 sine 440
  inside /usr/bin/soxi -D /tmp/a.flac | grep -x 1.000000
}

job_subversion() {
  echo hello | provide /tmp/work/file
  inside /usr/bin/svnadmin create /tmp/repository
  inside /usr/bin/svn import -m first /tmp/work file:///tmp/repository
  inside /usr/bin/svn cat file:///tmp/repository/file | grep -x hello
}

job_valkey-server() {
  serve valkey-server /usr/bin/valkey-server /etc/valkey/valkey.conf --daemonize no
  wait_for 10 client redis-cli ping
  client redis-cli save | grep -x OK
}

job_redis-tools() {
  client redis-server --save '' &
  wait_for 10 inside /usr/bin/redis-cli ping
  [[ $layer == "$stage" || ! -e $scratch/root/etc/redis ]]
}

job_mariadb-server() {
  serve mariadb /usr/sbin/mariadbd
  wait_for 30 inside /usr/bin/mariadb --execute 'select 1'
  inside /usr/bin/mariadb --skip-column-names --execute 'select 6 * 7' | grep -x 42
}

job_poppler-utils() {
  client gs -q -sDEVICE=pdfwrite -o - -c '<< /NeverEmbed [/Helvetica] >> setdistillerparams /Helvetica 12 selectfont 9 9 moveto (hello) show showpage' |
    provide /tmp/a.pdf
  inside /usr/bin/pdffonts -subst /tmp/a.pdf 2>&1 | grep 'Helvetica.*/usr/share/fonts/'
}

job_procps() {
  printf 'TERM=xterm\n' | provide /tmp/env
  inside --env-file /tmp/env /usr/bin/top -b -n 1 | grep 'top$'
}

job_supervisor() {
  printf '%s\n' '[program:idle]' 'command=/flockinit --pause' | provide /etc/supervisor/conf.d/idle.conf
  serve supervisor /usr/bin/supervisord -n -c /etc/supervisor/supervisord.conf
  wait_for 30 inside /usr/bin/supervisorctl status idle
}

job_zsh() {
  inside /usr/bin/zsh -c 'autoload -Uz is-at-least && zmodload zsh/mathfunc && is-at-least 5 && print $((int(sqrt(1764))))' | grep -x 42
}

job_libpq-dev() {
  inside /usr/bin/pg_config --includedir | grep -x /usr/include/postgresql
}

job_bash() {
  inside /usr/bin/bash -c 'echo $((6 * 7))' | grep -x 42
}

job_dbus() {
  inside /usr/bin/dbus-run-session /usr/bin/dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames
}
