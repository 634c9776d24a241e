/* The native client, for Linux: the shim and the hook without the cost of starting Python. It holds no policy.
 *
 * It serves the usual case, a session that is running and a caller without a terminal. In every other case it becomes
 * the Python client. Each part names the Python that it mirrors, and the same tests run against both.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { FAILED = 125, HOOK_FAILED = 2, HOOK_SECONDS = 10 };
enum { MAX_INHERITED = 200, MAX_MESSAGE = 16 << 20, MAX_HOOK_INPUT = 32 << 20 };
enum { INSIDE_PROBE = 0x5347, INSIDE_ERRNO = 133, PF_FORKNOEXEC = 0x40, PIPE_SIZE = 65536 };
#define MESSAGE "li1e" /* how each one begins, in version 1 of the protocol */
#define LAUNCHER "SHELLGUARD_CONFINED"
#define KEPT_PREFIX "GEMINI_CLI_SHELLGUARD_"

/* native.py writes these into each copy, as strings one after another. The Python client's command line comes last. */
enum { ROLE, INSTALLATION, STAMPED_FILE, STAMP, BASH, HOOK, QUOTED_HOOK, PYTHON, MAX_SETTINGS = 16 };
char settings_area[32768] = "shellguard: no settings yet";
static char *settings[MAX_SETTINGS + 1];

typedef struct { char *data; size_t size; } Bytes; /* with a NUL after them */
typedef struct { const char *name; int parent; unsigned flags; char began[24]; } Process;

static int argument_count;
static char **arguments;
static bool is_hook;
static sigset_t callers_mask;

static _Noreturn void fail(const char *cause) {
    dprintf(2, "shellguard: %s\n", cause);
    _exit(is_hook ? HOOK_FAILED : FAILED);
}

static void *need(void *memory) {
    if (!memory) fail("the client is out of memory.");
    return memory;
}

static bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : ""; }

static bool write_all(int descriptor, Bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(descriptor, bytes.data + done, bytes.size - done);
        if (count < 0) return false;
        done += (size_t)count;
    }
    return true;
}

/* Or up to the end. */
static Bytes read_up_to(int descriptor, size_t limit) {
    Bytes bytes = {need(malloc(limit + 1)), 0};
    while (bytes.size < limit) {
        ssize_t count = read(descriptor, bytes.data + bytes.size, limit - bytes.size);
        if (count > 0) bytes.size += (size_t)count;
        else if (count == 0 || errno != EINTR) break;
    }
    bytes.data[bytes.size] = '\0';
    return bytes;
}

/* Our own arguments follow `first`. */
static _Noreturn void become(const char *program, char **first) {
    int count = 0;
    while (first[count]) count++;
    char **words = need(calloc((size_t)(count + argument_count + 1), sizeof *words));
    memcpy(words, first, (size_t)count * sizeof *words);
    memcpy(words + count, arguments, (size_t)argument_count * sizeof *words);
    sigprocmask(SIG_SETMASK, &callers_mask, NULL);
    execv(program, words);
    dprintf(2, "shellguard: cannot start %s: %s\n", program, strerror(errno));
    _exit(is_hook ? HOOK_FAILED : FAILED);
}

static _Noreturn void become_python(void) { become(settings[PYTHON], settings + PYTHON); }

/* Finding the session: locating.py and confined.py. */

static Bytes read_proc(int pid, const char *name, size_t limit) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    Bytes bytes = read_up_to(descriptor, limit);
    close(descriptor);
    return bytes;
}

/* Its name is empty if it cannot be seen. */
static Process process_of(int pid) {
    const char *fields = ") %*s %d %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %23s";
    char *status = read_proc(pid, "stat", 4096).data, *name = strchr(status, '('), *end = strrchr(status, ')');
    Process process = {.name = ""};
    if (name && end && sscanf(end, fields, &process.parent, &process.flags, process.began) == 3) {
        *end = '\0';
        process.name = name + 1;
    }
    return process;
}

static bool is_one_command(const char *text) {
    for (char quote = 0, last = 0; *text; last = *text++) {
        if (!quote && strchr(";&|\n", *text) && !(last == '>' && *text == '&')) return false;
        if (strchr("'\"", *text) && (!quote || quote == *text)) quote ^= *text;
    }
    return true;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names)) names++;
    return *names;
}

static void describe_owner(FILE *key) {
    static const char *const shells[] = {"sh", "dash", "bash", "zsh", NULL};
    static const char *const launchers[] = {
        "env", "timeout", "nice", "nohup", "setsid", "stdbuf", "time", "xargs", "flock", "strace", NULL};
    for (int pid = getppid();;) {
        Process process = process_of(pid);
        if (!*process.name) become_python();
        bool is_passing = is_among(process.name, launchers);
        if (is_among(process.name, shells)) {
            Bytes words = read_proc(pid, "cmdline", 4096);
            size_t second = strlen(words.data) + 1;
            bool has_text = second + 3 <= words.size && !strcmp(words.data + second, "-c");
            is_passing = (has_text && is_one_command(words.data + second + 3)) || process.flags & PF_FORKNOEXEC;
        }
        if (!is_passing || process.parent < 1) {
            fprintf(key, " (%d, '%s')", pid, process.began);
            return;
        }
        pid = process.parent;
    }
}

static unsigned long long session_key(void) {
    Bytes key;
    FILE *out = need(open_memstream(&key.data, &key.size));
    if (*variable("SHELLGUARD_SESSION")) fprintf(out, "%s (0, '')", variable("SHELLGUARD_SESSION"));
    else describe_owner(out);
    fprintf(out, " %s%c%s%c", settings[INSTALLATION], 0, variable("HOME"), 0);
    fprintf(out, "%s%c%s", variable("XDG_CONFIG_HOME"), 0, variable("SHELLGUARD_PROJECT"));
    fclose(out);
    unsigned long long remainder = 0;
    for (size_t index = 0; index < key.size; index++)
        for (int bit = 7; bit >= 0; bit--)
            remainder = (2 * remainder + ((uint8_t)key.data[index] >> bit & 1)) % ((1ULL << 61) - 2373);
    return remainder;
}

/* Returns -1 if nobody listens in that folder. A socket's address is short, so it goes through a descriptor. */
static int connect_in(const char *path) {
    int folder = open(path, O_PATH | O_CLOEXEC), connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", folder);
    return connect(connection, (struct sockaddr *)&address, sizeof address) ? -1 : connection;
}

static int connect_to_session(void) {
    bool has_state = *variable("XDG_STATE_HOME") == '/';
    const char *top = variable(has_state ? "XDG_STATE_HOME" : "HOME"), *state = has_state ? "" : "/.local/state";
    unsigned long long key = session_key();
    for (int index = 0, connection; *top == '/' && index <= is_hook; index++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s/shellguard/%s/%016llx", top, state, index ? "hooks" : "sessions", key);
        if ((connection = connect_in(path)) >= 0) return connection;
    }
    become_python();
}

/* NULL unless this sandbox is a confined agent's. Some agents drop variables, so ancestors count too. */
static const char *launchers_folder(void) {
    if (*variable(LAUNCHER)) return variable(LAUNCHER);
    for (int pid = getppid(); pid > 1; pid = process_of(pid).parent) {
        Bytes block = read_proc(pid, "environ", MAX_MESSAGE);
        for (char *entry = block.data; entry < block.data + block.size; entry += strlen(entry) + 1)
            if (starts_with(entry, LAUNCHER "=") && entry[sizeof LAUNCHER]) return entry + sizeof LAUNCHER;
        free(block.data);
    }
    return NULL;
}

static bool is_inside(void) {
    errno = 0;
    getpriority((__typeof__(PRIO_PROCESS))INSIDE_PROBE, 0);
    return errno == INSIDE_ERRNO || !access("/run/shellguard/empty", F_OK);
}

/* Messages: protocol/wire.py. */

static void put_text(FILE *out, const char *text) { fprintf(out, "%zu:%s", strlen(text), text); }

/* The fields that `Run` and `CallHook` share. */
static void put_surroundings(FILE *out) {
    char *cwd = getcwd(NULL, 0);
    if (!cwd) become_python();
    fputs("3:cwd", out);
    put_text(out, cwd);
    size_t size = 0;
    for (char **entry = environ; *entry; entry++) size += strlen(*entry) + 1;
    fprintf(out, "11:environment%zu:", size);
    for (char **entry = environ; *entry; entry++) fwrite(*entry, 1, strlen(*entry) + 1, out);
}

static bool send_message(int connection, Bytes message, const int *descriptors, size_t count) {
    uint32_t head = htonl((uint32_t)message.size);
    union { struct cmsghdr header; char space[CMSG_SPACE(MAX_INHERITED * sizeof(int))]; } rights = {.space = {0}};
    struct iovec parts[] = {{&head, sizeof head}, {message.data, message.size}};
    struct msghdr frame = {.msg_iov = parts, .msg_iovlen = 2};
    if (count) {
        rights.header = (struct cmsghdr){.cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(&rights.header), descriptors, count * sizeof(int));
        frame.msg_control = &rights;
        frame.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    ssize_t whole = (ssize_t)(sizeof head + message.size);
    return message.size <= MAX_MESSAGE && sendmsg(connection, &frame, MSG_NOSIGNAL) == whole;
}

/* Empty if the peer has gone. `descriptor` gets the one that came with it, if any. */
static Bytes receive_message(int connection, int *descriptor) {
    uint32_t head;
    union { struct cmsghdr header; char space[CMSG_SPACE(sizeof(int))]; } rights;
    struct iovec part = {&head, sizeof head};
    struct msghdr frame = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    if (recvmsg(connection, &frame, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof head) return read_up_to(-1, 0);
    if (descriptor && CMSG_FIRSTHDR(&frame)) memcpy(descriptor, CMSG_DATA(&rights.header), sizeof(int));
    size_t size = ntohl(head);
    Bytes message = read_up_to(connection, size <= MAX_MESSAGE ? size : 0);
    if (message.size < size) message.data[message.size = 0] = '\0';
    return message;
}

/* Takes the string that `rest` begins with. Its data is NULL if there is none. */
static Bytes take_text(Bytes *rest) {
    char *colon;
    size_t size = strtoul(rest->data, &colon, 10), start = (size_t)(colon - rest->data) + 1;
    if (*colon != ':' || start > rest->size || size > rest->size - start) return (Bytes){NULL, 0};
    *rest = (Bytes){colon + 1 + size, rest->size - start - size};
    return (Bytes){colon + 1, size};
}

/* A field of a message that holds only text. */
static Bytes text_field(Bytes message, const char *tag, const char *name) {
    if (!starts_with(message.data, tag)) return (Bytes){NULL, 0};
    Bytes rest = {message.data + strlen(tag), message.size - strlen(tag)}, key;
    while ((key = take_text(&rest)).data) {
        Bytes value = take_text(&rest);
        if (key.size == strlen(name) && !memcmp(key.data, name, key.size)) return value;
    }
    return key;
}

/* The hook: hook.py. Unless it gets an answer, Python judges the call by itself, or says why it cannot. */

static _Noreturn void leave_to_python(Bytes input) {
    int copy = memfd_create("input", MFD_CLOEXEC);
    if (!write_all(copy, input) || lseek(copy, 0, SEEK_SET) || dup2(copy, 0)) fail("the hook cannot keep its input.");
    become_python();
}

static _Noreturn void run_hook(int connection) {
    Bytes request;
    FILE *out = need(open_memstream(&request.data, &request.size));
    fputs(MESSAGE "9:call-hookd5:agent", out);
    put_text(out, arguments[0]);
    put_surroundings(out);
    Bytes input = read_up_to(0, MAX_HOOK_INPUT);
    fprintf(out, "8:rewritesi%de5:input%zu:", argument_count - 1, input.size);
    fwrite(input.data, 1, input.size, out);
    fputs("ee", out);
    struct timeval patience = {.tv_sec = HOOK_SECONDS}; /* an agent may take a hook's silence for consent */
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (fclose(out) || !send_message(connection, request, NULL, 0)) leave_to_python(input);
    Bytes reply = receive_message(connection, NULL), answer = text_field(reply, MESSAGE "13:hook-answeredd", "stdout");
    if (!answer.data) leave_to_python(input);
    write_all(2, text_field(reply, MESSAGE "13:hook-answeredd", "stderr"));
    _exit(write_all(1, answer) ? 0 : HOOK_FAILED);
}

/* The shim: entry.py and main.py. */

/* Whether an agent's filter has changed one that `launch` has repeated. */
static bool has_lost_variables(void) {
    for (char **entry = environ; *entry; entry++) {
        char *name, *value;
        if (!starts_with(*entry, KEPT_PREFIX) || !strchr(*entry, '=')) continue;
        value = need(strdup(*entry + strlen(KEPT_PREFIX)));
        name = strsep(&value, "=");
        if (*value ? strcmp(variable(name), value) != 0 : getenv(name) != NULL) return true;
    }
    return false;
}

static void become_hook_if_named(void) {
    size_t length = strlen(settings[QUOTED_HOOK]);
    if (argument_count != 2 || !starts_with(arguments[1], settings[QUOTED_HOOK]) || arguments[1][length] != ' ') return;
    char *agent = need(strdup(arguments[1] + length + 1)), *end = agent;
    while (isalpha((uint8_t)*end)) end++;
    if (end == agent || (*end && strcmp(end, " --rewrite"))) return;
    char *words[] = {settings[HOOK], agent, *end ? end + 1 : NULL, NULL};
    *end = '\0';
    argument_count = 0;
    is_hook = true;
    become(settings[HOOK], words);
}

static size_t list_descriptors(int *numbers) {
    size_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) become_python();
    for (struct dirent *entry; (entry = readdir(listing));) {
        int number = atoi(entry->d_name);
        struct stat status;
        if (*entry->d_name == '.' || fstat(number, &status) || fcntl(number, F_GETFD) & FD_CLOEXEC) continue;
        if (!S_ISFIFO(status.st_mode) && !S_ISREG(status.st_mode) && (number > 2 || S_ISDIR(status.st_mode))) continue;
        if (count == MAX_INHERITED || isatty(number)) become_python();
        numbers[count++] = number;
    }
    closedir(listing);
    return count;
}

/* Python cannot tell whether its caller has ignored the two that it ignores itself, and a first command is Python's. */
static bool is_ignored(int number) {
    struct sigaction action;
    return number != SIGPIPE && number != SIGXFSZ && !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

static void send_run(int connection) {
    int numbers[MAX_INHERITED];
    size_t count = list_descriptors(numbers);
    mode_t mask = umask(0);
    umask(mask);
    Bytes request;
    FILE *out = need(open_memstream(&request.data, &request.size));
    fputs(MESSAGE "3:rund9:argumentsl", out);
    for (int index = 0; index < argument_count; index++) put_text(out, arguments[index]);
    fprintf(out, "e5:umaski%ue3:pidi%de7:numbersl", (unsigned)mask, getpid());
    for (size_t index = 0; index < count; index++) fprintf(out, "i%de", numbers[index]);
    fputs("e15:ignored_signalsl", out);
    for (int number = 1; number < 32; number++)
        if (is_ignored(number)) fprintf(out, "i%de", number);
    fputs("e", out);
    put_surroundings(out);
    fputs("ee", out);
    if (fclose(out) || !send_message(connection, request, numbers, count)) become_python();
}

static void send_signal(int connection, int number) {
    char text[64];
    int size = snprintf(text, sizeof text, MESSAGE "6:signald6:numberi%deee", number);
    send_message(connection, (Bytes){text, (size_t)size}, NULL, 0); /* the next receive tells of a failure */
}

/* Lets a blocked signal have its usual effect. */
static void take_signal(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static void forward_signal(int connection, int signals) {
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) != sizeof received || received.ssi_pid == (uint32_t)getpid()) return;
    send_signal(connection, received.ssi_signo == SIGTSTP ? SIGSTOP : (int)received.ssi_signo);
    if (received.ssi_signo == SIGTSTP) {
        take_signal(SIGTSTP); /* does nothing if no shell is there to resume us */
        send_signal(connection, SIGCONT);
    }
}

static _Noreturn void end_with(int status) {
    if (status < 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(-status, SIG_DFL);
        take_signal(-status);
    }
    _exit(status < 0 ? 128 - status : status);
}

static _Noreturn void follow(int connection) {
    static const int forwarded[] = {
        SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGPIPE, SIGCONT, SIGTSTP, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t index = 0; index < sizeof forwarded / sizeof *forwarded; index++)
        if (!is_ignored(forwarded[index])) sigaddset(&set, forwarded[index]);
    struct pollfd sources[] = {{connection, POLLIN, 0}, {signalfd(-1, &set, SFD_CLOEXEC), POLLIN, 0}};
    for (bool has_begun = false;;) {
        if (poll(sources, has_begun ? 2 : 1, -1) < 0) continue;
        if (sources[1].revents) forward_signal(connection, sources[1].fd);
        if (!sources[0].revents) continue;
        Bytes message = receive_message(connection, NULL), note = text_field(message, MESSAGE "4:noted", "text");
        int status;
        if (note.data) {
            write_all(2, note);
        } else if (starts_with(message.data, MESSAGE "5:begund")) {
            has_begun = true;
            if (sources[1].fd >= 0) sigprocmask(SIG_BLOCK, &set, NULL);
        } else if (sscanf(message.data, MESSAGE "4:exitd6:statusi%de", &status) == 1) {
            end_with(status);
        } else if (starts_with(message.data, MESSAGE "11:widen-pipesd")) {
            for (int number = 0; number < 2; number++)
                if (fcntl(number, F_GETPIPE_SZ) == PIPE_SIZE) fcntl(number, F_SETPIPE_SZ, 2 * PIPE_SIZE);
        } else if (!has_begun || starts_with(message.data, MESSAGE "5:retryd")) {
            become_python();
        } else {
            fail("the session ended while the command ran, and so did the command. The next one starts a new session.");
        }
        free(message.data);
    }
}

/* Whether shellguard is still the one that this copy was made from. If not, Python serves, and renews it. */
static bool is_current(void) {
    struct stat status;
    char stamp[64];
    if (stat(settings[STAMPED_FILE], &status)) return false;
    snprintf(stamp, sizeof stamp, "%ju %jd", (uintmax_t)status.st_ino, (intmax_t)status.st_mtime);
    return !strcmp(stamp, settings[STAMP]);
}

int main(int count, char **words) {
    char *next = settings_area;
    for (int index = 0; index < MAX_SETTINGS && *next; index++, next += strlen(next) + 1) settings[index] = next;
    if (!settings[PYTHON] || count < 1) fail("this is only the pattern for a shim. `shellguard shim` makes one.");
    argument_count = count - 1;
    arguments = words + 1;
    is_hook = !strcmp(settings[ROLE], "hook");
    if (is_hook) { /* a hook that dies of a signal would let the tool run */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
    }
    sigprocmask(SIG_BLOCK, NULL, &callers_mask);
    for (int number = 0; number < 3; number++)
        if (fcntl(number, F_GETFD) < 0) become_python(); /* a socket would take its number */
    if (!is_current()) become_python();
    bool inside = is_inside();
    const char *launcher = inside ? launchers_folder() : NULL;
    if (is_hook) {
        bool is_usual = argument_count == 1 || (argument_count == 2 && !strcmp(arguments[1], "--rewrite"));
        if (!is_usual || (inside && !launcher)) become_python();
    } else {
        if (!inside && getenv(KEPT_PREFIX "SHELLGUARD_LAUNCH") && has_lost_variables()) become_python();
        become_hook_if_named();
        if (inside && !launcher) become(settings[BASH], (char *[]){"bash", NULL});
        bool may_be_start_up_script = inside && argument_count == 3 && strstr(arguments[2], "SNAPSHOT_FILE=");
        if (may_be_start_up_script || (argument_count && !strcmp(arguments[0], "--version"))) become_python();
    }
    int connection = inside ? connect_in(launcher) : connect_to_session();
    if (connection < 0) become_python();
    if (is_hook) run_hook(connection);
    send_run(connection);
    if (inside && !starts_with(receive_message(connection, &connection).data, MESSAGE "6:handedd")) become_python();
    follow(connection);
}
