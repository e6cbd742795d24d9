/* The least that any lock wrapper must do. usage: floor LOCK COMMAND... */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3 || flock(open(argv[1], O_RDONLY | O_CREAT, 0600), LOCK_EX) != 0) return 1;
    execv(argv[2], argv + 2);
    return 127;
}
