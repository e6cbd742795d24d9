# shellcheck shell=bash disable=SC2154,SC2034,SC2016
# Part of scripts/test-exports: a job for each package with which the rule was worked out.

# The known misses, each with what makes it work.
declare -A ALSO_NEEDS=([postgresql-15]=/bin/sh [graphviz]=/usr/lib/x86_64-linux-gnu/graphviz)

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

job_postgresql-15() {
  local programs=/usr/lib/postgresql/15/bin user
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
  inside --mkdir /run/haproxy /usr/sbin/haproxy -db -f /etc/haproxy/haproxy.cfg -f /tmp/web.cfg &
  wait_for 10 client curl --fail http://127.0.0.1/
}

job_nginx() {
  echo hello | provide /var/www/html/page
  inside /usr/sbin/nginx -g 'daemon off;' &
  wait_for 10 client curl --fail http://127.0.0.1/page
}

job_redis-server() {
  inside /usr/bin/redis-server --dir /tmp &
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
  mkdir -p "$scratch/root/tmp/apache"
  printf 'APACHE_%s\n' RUN_USER=www-data RUN_GROUP=www-data PID_FILE=/tmp/apache/pid {RUN,LOCK,LOG}_DIR=/tmp/apache | provide /tmp/env
  inside --env-file /tmp/env /usr/sbin/apache2 -DFOREGROUND &
  wait_for 10 client curl --fail http://127.0.0.1/page
}

job_lighttpd() {
  echo hello | provide /tmp/www/page
  printf '%s\n' 'server.document-root = "/tmp/www"' 'server.modules = ("mod_accesslog", "mod_status")' | provide /tmp/web.conf
  inside /usr/sbin/lighttpd -D -f /tmp/web.conf &
  wait_for 10 client curl --fail http://127.0.0.1/page
}

job_unbound() {
  printf '%s\n' server: 'local-data: "api.test. A 10.0.0.9"' | provide /tmp/dns.conf
  inside /usr/sbin/unbound -d -c /tmp/dns.conf &
  wait_for 10 client dig +tries=1 +time=1 @127.0.0.1 api.test
  client dig +short @127.0.0.1 api.test | grep -x 10.0.0.9
}

job_bind9() {
  inside /usr/sbin/named -g -u bind &
  wait_for 10 sh -c "chroot $stage dig +short +tries=1 +time=1 @127.0.0.1 localhost | grep -x 127.0.0.1"
}

job_bind9-dnsutils() {
  client dnsmasq --no-daemon --address=/api.test/10.0.0.9 &
  wait_for 10 client dig +tries=1 +time=1 @127.0.0.1 api.test
  inside /usr/bin/dig +short api.test | grep -x 10.0.0.9
}

job_memcached() {
  inside /usr/bin/memcached -u memcache &
  wait_for 10 client socat /dev/null tcp:127.0.0.1:11211
  printf 'set a 0 0 5\r\nhello\r\nget a\r\n' | client socat - tcp:127.0.0.1:11211 | grep hello
}

job_mosquitto() {
  printf '%s\n' 'listener 1883' 'allow_anonymous true' | provide /tmp/broker.conf
  inside /usr/sbin/mosquitto -c /tmp/broker.conf &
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
  inside --mkdir /run/sshd /usr/sbin/sshd -D -e -h /dev/shm/key &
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
