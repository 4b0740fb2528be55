#include "protocol/fingerprint.h"

#include "protocol/document.h"

#include <sys/stat.h>

bool fingerprint_is_stale(json_t *fingerprint)
{
    const char *path;
    json_t *recorded_mtime;
    json_object_foreach(fingerprint, path, recorded_mtime) {
        struct stat info = {0};
        stat(path, &info);
        long long mtime_ns = info.st_mtim.tv_sec * 1000000000LL + info.st_mtim.tv_nsec;
        const char *recorded_ns = document_text(recorded_mtime);
        if (recorded_ns == NULL || mtime_ns != strtoll(recorded_ns, NULL, 10))
            return true;
    }
    return false;
}
