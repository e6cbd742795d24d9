# shellcheck shell=bash disable=SC2154,SC2016
# Part of scripts/test-exports: packages that had no part in working out the rule. They tell how it does for one that
# nobody has tried, so a change to the rule that is made for one of them moves it to jobs.sh.

job_squid() {
  serve_files
  inside /usr/sbin/squid -N -d1 &
  wait_for 30 client curl --fail --proxy 127.0.0.1:3128 http://127.0.0.1:8000/
}

job_tinyproxy() {
  serve_files
  printf '%s\n' 'Port 8888' | provide /tmp/proxy.conf
  inside /usr/bin/tinyproxy -d -c /tmp/proxy.conf &
  wait_for 10 client curl --fail --proxy 127.0.0.1:8888 http://127.0.0.1:8000/
}

job_nsd() {
  printf '%s\n' 'test. 60 SOA ns root 1 60 60 60 60' 'api.test. 60 A 10.0.0.9' | provide /tmp/zone
  printf '%s\n' remote-control: 'control-enable: no' zone: 'name: test' 'zonefile: /tmp/zone' | provide /tmp/dns.conf
  inside /usr/sbin/nsd -d -P '' -c /tmp/dns.conf &
  wait_for 10 sh -c "chroot $stage dig +short +tries=1 +time=1 @127.0.0.1 api.test | grep -x 10.0.0.9"
}

job_bird2() {
  echo 'router id 10.0.0.1; protocol static { ipv4; route 10.9.0.0/16 blackhole; } protocol kernel { ipv4 { export all; }; }' |
    provide /tmp/routes.conf
  inside /usr/sbin/bird -f -c /tmp/routes.conf -s /tmp/control &
  wait_for 10 sh -c 'ip route | grep "blackhole 10.9"'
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
