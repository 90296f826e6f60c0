// The ways in which the emulator has been told to misbehave.

#include "emulator.h"
#include <set>

using std::string;

string fault(const char* name) {
    const char* list = getenv("EMULATOR_FAULTS");
    if (!list) return "";
    string all = string(" ") + list + " ", key = string(" ") + name + "=";
    size_t start = all.find(key);
    if (start == string::npos) return "";
    start += key.size();
    return all.substr(start, all.find(' ', start) - start);
}

long fault(const char* name, long otherwise) {
    string value = fault(name);
    return value.empty() ? otherwise : std::stol(value);
}

void say(const string& event) {
    static std::set<string> said;
    if (getenv("EMULATOR_FAULTS") && said.insert(event).second) fprintf(stderr, "emulator: %s\n", event.c_str());
}

bool starves(const char* call) {
    static const string hungry = fault("hungry");
    if (hungry != call) return false;
    bool lacks = free_memory() < 24 << 20;
    return say(lacks ? "found no memory" : "found memory"), lacks;
}
