# shellcheck shell=bash disable=SC2154,SC2034,SC2016
# Part of scripts/test-exports: the second half of the corpus. It has a stage of its own, since some servers exclude others.

# The known misses, each with what makes it work, if naming more is enough.
ALSO_NEEDS+=([pgbouncer]="--package postgresql-common" [postfix]="" [slapd]="" [varnish]="")

job_dnsdist() {
  serve dnsdist /usr/bin/dnsdist --supervised --disable-syslog --local 127.0.0.1:5353 127.0.0.1:5354
  listens 5353
}

job_fail2ban() {
  serve fail2ban /usr/bin/fail2ban-server -xf start
  wait_for 40 inside /usr/bin/fail2ban-client status sshd
}

# vtysh looks for its daemons only once PAM has let it in.
job_frr() {
  inside /usr/bin/vtysh --dryrun --inputfile /etc/frr/frr.conf
  (inside /usr/bin/vtysh -c 'show version' 2>&1 || true) | tee /dev/stderr | grep 'Exiting: failed to connect to any daemons'
}

job_gettext() {
  printf '%s\n' 'msgid ""' 'msgstr "Content-Type: text/plain; charset=UTF-8\n"' 'msgid "hello"' 'msgstr "hallo"' | provide /tmp/de.po
  inside /usr/bin/msgfmt -o /tmp/de.mo /tmp/de.po
  inside /usr/bin/msgunfmt /tmp/de.mo | grep hallo
}

job_groff() {
  printf '%s\n' '.TH A 1' '.SH NAME' hello | inside /usr/bin/groff -man -Tascii | grep hello
}

job_httpie() {
  echo hello | provide /tmp/page
  serve_files
  inside /usr/bin/http --ignore-stdin --check-status localhost:8000/page | grep hello
}

job_knot-resolver() {
  serve kresd@ /usr/sbin/kresd -n -a 127.0.0.1@5353 /var/lib/knot-resolver
  listens 5353
}

job_logrotate() {
  head -c 2M /dev/zero | provide /var/log/wtmp
  inside /usr/sbin/logrotate --force /etc/logrotate.conf
  test -s "$scratch/root/var/log/wtmp.1"
}

job_netcat-openbsd() {
  echo hello | provide /tmp/page
  serve_files
  printf 'GET /page HTTP/1.0\r\n\r\n' | inside /usr/bin/nc localhost 8000 | grep hello
}

# Its unit grants the capability for port 53, which this test cannot.
job_pdns-recursor() {
  serve pdns-recursor /usr/sbin/pdns_recursor --daemon=no --write-pid=no --disable-syslog --local-port=5353 --socket-dir=/run/pdns-recursor
  listens 5353
  wait_for 10 inside /usr/bin/rec_control --socket-dir=/run/pdns-recursor ping
}

job_pgbouncer() {
  serve pgbouncer /usr/sbin/pgbouncer /etc/pgbouncer/pgbouncer.ini
  listens 6432
}

job_postfix() {
  serve postfix /usr/sbin/postfix start-fg
  listens 25
  (sleep 2 && echo QUIT) | client socat - tcp:127.0.0.1:25 | grep '^220'
}

job_prometheus() {
  serve prometheus /usr/bin/prometheus
  wait_for 30 client curl --fail http://127.0.0.1:9090/-/ready
}

job_rclone() {
  echo hello | provide /tmp/page
  serve_files
  inside /usr/bin/rclone cat --http-url http://localhost:8000 :http:page | grep hello
}

job_restic() {
  echo hello | provide /tmp/from/file
  local restic=(inside /usr/bin/restic --repo /tmp/repository --password-file /tmp/from/file)
  "${restic[@]}" init
  "${restic[@]}" backup /tmp/from
  "${restic[@]}" dump latest /tmp/from/file | grep -x hello
}

job_rsyslog() {
  serve rsyslog /usr/sbin/rsyslogd -n -iNONE
  wait_for 20 sh -c "chroot $stage logger hello; grep hello $scratch/root/var/log/syslog"
}

job_s3cmd() {
  echo '<ListAllMyBucketsResult><Buckets><Bucket><Name>hello</Name><CreationDate>2026-01-01T00:00:00.000Z</CreationDate></Bucket></Buckets></ListAllMyBucketsResult>' |
    provide /tmp/index.html
  serve_files
  inside /usr/bin/s3cmd --access_key=a --secret_key=b --no-ssl --host=localhost:8000 --region=here ls | grep s3://hello
}

job_skopeo() {
  tar --create -C "$stage" etc/debian_version | provide /tmp/layer.tar
  inside /usr/bin/skopeo copy tarball:/tmp/layer.tar oci:/tmp/image:1
  inside /usr/bin/skopeo inspect oci:/tmp/image:1 | grep Layers
}

# Its unit makes this directory with a line of shell. The control gets that, and an export does not.
job_slapd() {
  [[ $layer != "$stage" ]] || mkdir -p "$scratch/root/run/slapd"
  serve slapd /usr/sbin/slapd -d 0 -h ldap://127.0.0.1:3389 -F /etc/ldap/slapd.d
  listens 3389
}

job_strongswan-swanctl() {
  inside /usr/sbin/swanctl --help 2>&1 | tee /dev/stderr | grep 'loaded plugins:.*x509'
}

job_varnish() {
  serve varnish /usr/sbin/varnishd -j unix,user=vcache -F -a :6081 -T localhost:6082 -f /etc/varnish/default.vcl -s malloc,16m
  listens 6081
}

job_vim() {
  echo 'int hello;' | provide /tmp/a.c
  inside /usr/bin/vim -es -u NONE -c 'filetype on' -c 'edit /tmp/a.c' -c 's/hello/\=&filetype/' -c wq
  grep -x 'int c;' "$scratch/root/tmp/a.c"
}

job_webp() {
  printf 'P6\n1 1\n255\nabc' | provide /tmp/a.ppm
  inside /usr/bin/cwebp -lossless /tmp/a.ppm -o /tmp/a.webp
  inside /usr/bin/dwebp /tmp/a.webp -o /tmp/a.png
  grep -a PNG "$scratch/root/tmp/a.png"
}

job_xz-utils() {
  echo hello | inside /usr/bin/xz | inside /usr/bin/xz --decompress | grep -x hello
}
