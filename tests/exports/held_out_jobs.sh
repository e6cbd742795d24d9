# shellcheck shell=bash disable=SC2154,SC2034,SC2016
# Part of scripts/test-exports: packages that had no part in working out the rule. They tell how it does for one that
# nobody has tried, so a change to the rule that is made for one of them moves it to jobs.sh.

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
