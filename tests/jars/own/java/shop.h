// A library with one of each thing that can cross.
#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define SHOP_CODE(a, b) ((a) * 256 + (b))
#define SHOP_PAGE 4096

enum class Grade : signed char { Poor = -1, Fine = 2 };

// Each test runs on a thread of its own, so it sees only its own items.
inline int& alive() { static thread_local int count; return count; }

struct Item {
    int price = 0;
    int marks[3] = {1, 2, 3};
    Item* next = nullptr;
    const char* note = nullptr;
    Item() { alive()++; }
    Item(int price) : price(price) { alive()++; }
    Item(const Item& other) : price(other.price) { alive()++; }
    virtual ~Item() { alive()--; }
    Item doubled() const { return Item(2 * price); }
};
struct Gift : Item { Gift() : Item(1000) {} };

struct Window {
    const int* data;
    Window(const int* data) : data(data) {}
    int at(int index) const { return data[index]; }
};

struct Frame { Window window{nullptr}; };
struct Pair { double first = 1.5, second = 2.5; };
inline Pair pair() { return {}; }

struct Basket {
    std::vector<Item> items = {Item(5), Item(7)};
    std::vector<std::shared_ptr<Item>> shared;
    Item& first() { return items[0]; }
    void add(std::shared_ptr<Item> item) { shared.push_back(item); }
    int total() const { int sum = 0; for (auto& item : shared) sum += item->price; return sum; }
};

struct Clerk {
    virtual ~Clerk() {}
    virtual int discount(int price) { return price / 10; }
    virtual std::string greet(const std::string& name) { return "hello " + name; }
    virtual Item wrap(const Item& item) { return Item(item.price + 1); }
    int charge(int price) { return price - discount(price); }
    std::string welcome() { return greet("guest") + "!"; }
    int wrapped(int price) { return wrap(Item(price)).price; }
};
struct Shift {
    Clerk* clerk;
    Shift(Clerk* clerk) : clerk(clerk) {}
    int charge(int price) { return clerk->charge(price); }
};
struct Trainee : Clerk {};
struct Rule {
    virtual ~Rule() {}
    virtual bool allows(int price) = 0;
    int count(int end) { int found = 0; for (int price = 0; price < end; price++) found += allows(price); return found; }
};

typedef int (*Step)(int);
struct Till {
    Step step = nullptr;
    int ring(int value) { return step(value); }
};

struct Store { int number; Till till; };
inline void open(Store** store) { *store = new Store(); }
inline void shut(Store** store) { delete *store; *store = nullptr; }

inline std::map<std::string, Step> hooks;
inline void setHook(const char* name, Step step) { hooks[name] = step; }
inline int runHook(const char* name) { return hooks.at(name)(1); }
inline int repeat(Step step, int count) { int value = 0; while (count--) value = step(value); return value; }
inline int onThread(Step step) { int value; std::thread([&] { value = step(20); }).join(); return value; }
inline int negate(int value) { return -value; }
inline Step negation() { return negate; }
inline int visit(std::function<Item(const char*, Item&, Grade)> visitor) { Item item(3); return visitor("näme", item, Grade::Fine).price + item.price; }

inline int lend(std::function<void(std::shared_ptr<Item>)> borrower) { auto item = std::make_shared<Item>(6); borrower(item); return item->price * item.use_count(); }

inline std::string shout(const std::string& text) { return text + "!"; }
inline const char* lookup(int key) { return key ? "found" : nullptr; }
inline void append(std::string& text) { text += "-more"; }
inline void shorten(std::string& text) { text.resize(1); }
inline std::u16string wide(const std::u16string& text) { return text + u"\u00e9"; }
inline long long sum(const std::vector<int>& values) { long long sum = 0; for (int value : values) sum += value; return sum; }
inline void fill(int* values, int count) { for (int at = 0; at < count; at++) values[at] = at * at; }
inline void grow(std::vector<int>& values) { values.push_back(9); }
inline std::vector<double> halves(int count) { std::vector<double> all; for (int at = 0; at < count; at++) all.push_back(at / 2.0); return all; }
inline int firstByte(const signed char* bytes) { return bytes[0]; }
inline Grade opposite(Grade grade) { return grade == Grade::Poor ? Grade::Fine : Grade::Poor; }
inline void make(Item** item) { *item = new Item(42); }
inline void destroy(Item** item) { delete *item; *item = nullptr; }
inline void names(const char** table) { table[0] = "one"; table[1] = "two"; }
inline int consume(std::unique_ptr<Item> item) { return item->price; }
inline std::shared_ptr<Item> share(int price) { return std::make_shared<Item>(price); }
inline int priceOf(const Item& item) { return item.price; }
inline int kind(void*) { return 0; }
inline int kind(Item*) { return 1; }
inline int kind(Gift*) { return 2; }
inline int kind(int) { return 3; }
inline int kind(long long) { return 4; }
inline int kind(double) { return 5; }
inline double label(Item*) { return 0.5; }
inline bool label(Gift*) { return true; }
inline void fail(const char* text) { throw std::out_of_range(text); }
inline int hoard(long long bytes) { std::vector<char> all(bytes, 1); return all.back(); }
inline void* take(long long bytes) { return memset(malloc(bytes), 1, bytes); }
inline void give(void* memory) { free(memory); }
inline int withObject(void*) { return 0; }
inline int limit = 10;
