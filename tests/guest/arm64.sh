#!/bin/busybox sh
# shellcheck shell=sh
# The command of flockinit, which is PID 1 of an arm64 kernel. scripts/test-release checks each line that this prints.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev

await() {
  until "$@"; do sleep 0.1; done
}

echo "init: $(uname -m) $(readlink /proc/1/exe) $PPID"
/flockinit -n -E 9 /init.lock /bin/true 2>/dev/null
echo "its lock: $?"

/flockinit --holder old /lock /bin/sh -c 'trap "exit 7" TERM; touch /held; while sleep 0.1; do :; done' &
old=$!
await test -e /held
/flockinit /lock /bin/touch /ran 2>/new.log &
new=$!
await grep -q 'held by old' /new.log
/flockinit --started >/dev/null
echo "while one waits: $? $(ls /ran 2>/dev/null)."
kill -TERM "$old"
wait "$old"
old_status=$?
wait "$new"
echo "hand-over: $old_status $? $(ls /ran)"

orphan=$(sh -c 'sleep 1 >/dev/null & echo $!')
echo "orphan: $(grep PPid "/proc/$orphan/status" | cut -f2)"
await test ! -e "/proc/$orphan"
echo "reaped"

for signal in 1 10 34 37 64; do
  # shellcheck disable=SC2064
  trap "echo forwarded: $signal; touch /got-$signal" "$signal"
  kill "-$signal" 1
  await test -e "/got-$signal"
done

sh -c 'trap "echo drained; exit" TERM; touch /left; while :; do sleep 0.1; done' &
await test -e /left
trap 'exit 42' TERM
kill -TERM 1
await false
