/* Answers each request on port 8081 with the name of its own user, which the C library has to look up. */
#include <netinet/in.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    struct sockaddr_in address = {AF_INET, htons(8081), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 1) != 0) return 1;
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        char request[1024];
        if (read(client, request, sizeof request) > 0)
            dprintf(client, "HTTP/1.0 200 OK\r\n\r\nhello from %s", getpwuid(getuid())->pw_name);
    }
    return 1;
}
