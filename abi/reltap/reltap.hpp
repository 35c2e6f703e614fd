/* reltap for C++17. Link with -lreltap. The C headers say what each call does. Since ABI 1.2.
 *
 * Every class owns one handle, can be moved but not copied, and gives the handle with get(). What a
 * session made keeps it open, so they may end in any order. A failed call throws reltap::error. */
#ifndef RELTAP_HPP
#define RELTAP_HPP

#include "reltap.h"

#include <atomic>
#include <cerrno>
#include <exception>
#include <memory>
#include <system_error>
#include <type_traits>
#include <utility>

namespace reltap
{

/* code() has the errno, and what() the library's message. */
class error : public std::system_error
{
  public:
    explicit error(int number) : system_error(number, std::generic_category(), reltap_error())
    {
    }
};

namespace detail
{

inline int check(int result)
{
    if (result < 0)
        throw error(-result);
    return result;
}

template <class Struct> Struct sized(Struct value = {}) noexcept
{
    value.size = sizeof value;
    return value;
}

template <class Struct, class Handle> Struct ask(int (*call)(Handle *, Struct *), Handle *handle)
{
    auto answer = sized<Struct>();
    check(call(handle, &answer));
    return answer;
}

/* A handle, and whatever must outlive it. */
template <class Handle, int (*End)(Handle *)> class owner
{
  public:
    owner() = default;
    owner(const owner &) = delete;
    owner(owner &&other) noexcept
    {
        *this = std::move(other);
    }
    owner &operator=(const owner &) = delete;
    owner &operator=(owner &&other) noexcept
    {
        if (this != &other) {
            reset();
            handle_ = std::exchange(other.handle_, nullptr);
            session_ = std::move(other.session_);
            kept_ = std::move(other.kept_);
        }
        return *this;
    }
    ~owner()
    {
        reset();
    }

    Handle *get() const noexcept
    {
        return handle_;
    }
    explicit operator bool() const noexcept
    {
        return handle_ != nullptr;
    }
    /* Ends it now. Not from a callback. */
    void reset() noexcept
    {
        if (handle_ && End(std::exchange(handle_, nullptr)) < 0)
            std::terminate(); /* it would go on calling what is freed below */
        kept_.reset();
        session_.reset();
    }

  protected:
    Handle *handle_ = nullptr;
    std::shared_ptr<void> session_, kept_;
};

} // namespace detail

class session
{
  public:
    explicit session(const reltap_session_options &options = {})
    {
        const auto whole = detail::sized(options);
        reltap_session *opened = nullptr;
        detail::check(reltap_open(&whole, &opened));
        shared_.reset(opened, reltap_close);
    }
    session(session &&) noexcept = default;
    session &operator=(session &&) noexcept = default;

    reltap_session *get() const noexcept
    {
        return shared_.get();
    }
    /* Keeps it open for as long as the result lives. */
    std::shared_ptr<reltap_session> share() const noexcept
    {
        return shared_;
    }
    void sync() const
    {
        detail::check(reltap_sync(get()));
    }
    reltap_statistics statistics() const
    {
        return detail::ask(reltap_get_statistics, get());
    }

  private:
    std::shared_ptr<reltap_session> shared_;
};

class plugin : public detail::owner<reltap_plugin, reltap_unload_plugin>
{
  public:
    plugin() = default;
    plugin(const session &in, const char *spec)
    {
        session_ = in.share();
        detail::check(reltap_load_plugin(in.get(), spec, &handle_));
    }
    reltap_plugin_status status() const
    {
        return detail::ask(reltap_get_plugin_status, get());
    }
};

class subscription : public detail::owner<reltap_subscription, reltap_unsubscribe>
{
  public:
    subscription() = default;

    /* Calls callback(const reltap_event &), on many threads at once and under the event's rules. */
    template <class Callback>
    subscription(const session &in, uint32_t events, Callback callback, uint32_t flags = 0,
                 int32_t priority = 0)
    {
        static_assert(std::is_nothrow_invocable_v<Callback &, const reltap_event &>,
                      "the callback must take a const reltap_event & and be noexcept");
        reltap_subscribe_options options{};
        options.events = events;
        options.flags = flags;
        options.priority = priority;
        options.callback = [](const reltap_event *event, void *data) {
            (*static_cast<Callback *>(data))(*event);
        };
        start(in, options, std::make_shared<Callback>(std::move(callback)));
    }

    /* False, with no watch made, if the range must not be cached: it is being released, or is a
     * file's or shared memory, which another process can cut unheard. */
    [[nodiscard]] bool watch(const void *address, uint64_t length) const
    {
        int result = reltap_watch_checked(get(), address, length, nullptr);
        return result != -EAGAIN && result != -ENODEV && result != -ENOTSUP &&
               detail::check(result) == 0;
    }
    void unwatch(const void *address, uint64_t length) const
    {
        detail::check(reltap_unwatch(get(), address, length));
    }
    reltap_coverage coverage() const
    {
        return detail::ask(reltap_get_coverage, get());
    }

  protected:
    void start(const session &in, reltap_subscribe_options options, std::shared_ptr<void> data)
    {
        session_ = in.share();
        kept_ = std::move(data);
        options.data = kept_.get();
        options = detail::sized(options);
        detail::check(reltap_subscribe(in.get(), &options, &handle_));
    }
};

/* A subscription whose releases wait to be drained, so that no code of yours runs inside one. */
class backlog : public subscription
{
  public:
    backlog() = default;
    explicit backlog(const session &in, uint32_t flags = RELTAP_SUBSCRIBE_WATCHED)
    {
        reltap_subscribe_options options{};
        options.flags = flags;
        detail::check(reltap_backlog_open(&options.backlog));
        start(in, options, {options.backlog, reltap_backlog_close});
    }

    int descriptor() const
    {
        return detail::check(reltap_backlog_descriptor(list()));
    }
    bool overlaps(const void *address, uint64_t length) const
    {
        return detail::check(reltap_backlog_overlaps(list(), address, length)) != 0;
    }
    /* Calls act(void *address, uint64_t length) for each range. One thread at a time. */
    template <class Act> void drain(Act act)
    {
        static_assert(std::is_nothrow_invocable_v<Act &, void *, uint64_t>,
                      "`act` must take an address and a length, and be noexcept");
        auto call = [](void *address, uint64_t length, void *data) {
            (*static_cast<Act *>(data))(address, length);
        };
        detail::check(reltap_backlog_drain(list(), call, &act));
    }

  private:
    reltap_backlog *list() const noexcept
    {
        return static_cast<reltap_backlog *>(kept_.get());
    }
};

/* A hold on a registration. It must end before its cache does. */
class region
{
  public:
    region() = default;
    region(reltap_cache *cache, const reltap_region *held) noexcept : held_(held, put{cache})
    {
    }

    const reltap_region *get() const noexcept
    {
        return held_.get();
    }
    const reltap_region *operator->() const noexcept
    {
        return get();
    }
    explicit operator bool() const noexcept
    {
        return get() != nullptr;
    }
    void reset() noexcept
    {
        held_.reset();
    }

  private:
    struct put {
        reltap_cache *cache;
        void operator()(const reltap_region *held) const noexcept
        {
            reltap_cache_put(cache, held);
        }
    };
    std::unique_ptr<const reltap_region, put> held_{nullptr, put{nullptr}};
};

class cache : public detail::owner<reltap_cache, reltap_cache_close>
{
  public:
    cache() = default;

    /* With a registrar written in C, such as those of uring.h, verbs.h and ofi.h. */
    cache(const session &in, const reltap_cache_options &options)
    {
        open(in, options);
    }

    /* With int pin(reltap_region &) and void unpin(const reltap_region &). */
    template <class Pin, class Unpin>
    cache(const session &in, Pin pin, Unpin unpin, reltap_cache_options options = {})
    {
        static_assert(std::is_nothrow_invocable_r_v<int, Pin &, reltap_region &>,
                      "`pin` must take a reltap_region &, return an int and be noexcept");
        static_assert(std::is_nothrow_invocable_v<Unpin &, const reltap_region &>,
                      "`unpin` must take a const reltap_region & and be noexcept");
        using registrar = std::pair<Pin, Unpin>;
        kept_ = std::make_shared<registrar>(std::move(pin), std::move(unpin));
        options.data = kept_.get();
        options.register_region = [](reltap_region *made, void *data) -> int {
            return static_cast<registrar *>(data)->first(*made);
        };
        options.deregister_region = [](const reltap_region *ended, void *data) {
            static_cast<registrar *>(data)->second(*ended);
        };
        open(in, options);
    }

    using owner::get;
    [[nodiscard]] region get(const void *address, uint64_t length, uint32_t access = 0) const
    {
        const reltap_region *held = nullptr;
        detail::check(reltap_cache_get(get(), address, length, access, &held));
        return {get(), held};
    }
    /* An empty region if `get` would have to register. */
    [[nodiscard]] region lookup(const void *address, uint64_t length, uint32_t access = 0) const
    {
        const reltap_region *held = nullptr;
        int result = reltap_cache_lookup(get(), address, length, access, &held);
        detail::check(result == -ENOENT ? 0 : result);
        return {get(), result ? nullptr : held};
    }
    void invalidate(const void *address, uint64_t length) const
    {
        detail::check(reltap_cache_invalidate(get(), address, length));
    }
    void flush() const
    {
        detail::check(reltap_cache_flush(get()));
    }
    void drain() const
    {
        detail::check(reltap_cache_drain(get()));
    }
    int descriptor() const
    {
        return detail::check(reltap_cache_descriptor(get()));
    }
    reltap_cache_statistics statistics() const
    {
        return detail::ask(reltap_cache_get_statistics, get());
    }

  private:
    void open(const session &in, const reltap_cache_options &options)
    {
        const auto whole = detail::sized(options);
        session_ = in.share();
        detail::check(reltap_cache_open(in.get(), &whole, &handle_));
    }
};

namespace detail
{

template <class T> constexpr bool is_real = std::is_same_v<T, float> || std::is_same_v<T, double>;

template <class T> constexpr bool is_word()
{
    return std::is_reference_v<T> ||
           (std::is_scalar_v<T> && !std::is_floating_point_v<T> && sizeof(T) <= sizeof(void *));
}

/* On aarch64 the address of a result has a register of its own. */
template <class Result> constexpr bool result_takes_word()
{
#ifdef __x86_64__
    if constexpr (std::is_class_v<Result> || std::is_union_v<Result>)
        return sizeof(Result) > 16 || !std::is_trivially_destructible_v<Result> ||
               !std::is_trivially_move_constructible_v<Result> ||
               (std::is_copy_constructible_v<Result> &&
                !std::is_trivially_copy_constructible_v<Result>);
#endif
    return false;
}

template <class Signature> struct typed {
    static_assert(sizeof(Signature *) == 0, "hook a function with `...` through a `next` variable");
};

template <class Result, class... Parameters> struct typed<Result(Parameters...)> {
    static constexpr uint32_t reals = (0U + ... + is_real<Parameters>);
    static constexpr uint32_t words =
        result_takes_word<Result>() + (0U + ... + is_word<Parameters>());
    static_assert(((is_real<Parameters> || is_word<Parameters>()) && ...) && reals <= 8 &&
                      words <= 16,
                  "these parameters cannot be counted: hook it through a `next` variable");

    template <class Function> static Result call(Parameters... arguments, const reltap_link *link)
    {
        auto next = __atomic_load_n(&link->next, __ATOMIC_ACQUIRE);
        return (*static_cast<Function *>(__atomic_load_n(&link->data, __ATOMIC_ACQUIRE)))(
            reinterpret_cast<Result (*)(Parameters...)>(next),
            std::forward<Parameters>(arguments)...);
    }
};

template <class Result, class... Parameters>
struct typed<Result(Parameters...) noexcept> : typed<Result(Parameters...)> {
};

/* A thread may be inside a hook long after it is removed. The list is for leak checkers. */
template <class Function> Function *keep_for_good(Function function)
{
    struct kept {
        Function function;
        const kept *older;
    };
    static std::atomic<const kept *> newest;
    auto *made = new kept{std::move(function), nullptr};
    made->older = newest.exchange(made);
    return &made->function;
}

} // namespace detail

/* The `words` of a typed hook on a function of that type. */
template <class Signature> constexpr uint32_t words = detail::typed<Signature>::words;

class hook : public detail::owner<reltap_hook, reltap_remove_hook>
{
  public:
    hook() = default;
    hook(const session &in, const reltap_hook_options &options)
    {
        const auto whole = detail::sized(options);
        session_ = in.share();
        detail::check(reltap_add_hook(in.get(), &whole, &handle_));
    }
};

/* Hooks a function of type Signature with function(next, arguments...), which is never destroyed:
 *
 *     auto hook = reltap::add_hook<int(int)>(session, "close", [](auto next, int descriptor) {
 *         return next(descriptor);
 *     });
 *
 * `options` may give the priority, the flags and the callers. */
template <class Signature, class Function>
[[nodiscard]] hook add_hook(const session &in, const char *symbol, Function function,
                            reltap_hook_options options = {})
{
    options.symbol = symbol;
    options.function =
        reinterpret_cast<reltap_function>(&detail::typed<Signature>::template call<Function>);
    options.words = words<Signature>;
    options.data = detail::keep_for_good(std::move(function));
    return {in, options};
}

/* Hooks any function with one of its exact signature, which passes calls on through `next`. */
template <class Signature>
[[nodiscard]] hook add_hook(const session &in, const char *symbol, Signature *function,
                            Signature *&next, reltap_hook_options options = {})
{
    options.symbol = symbol;
    options.function = reinterpret_cast<reltap_function>(function);
    options.next = reinterpret_cast<reltap_function *>(&next);
    return {in, options};
}

} // namespace reltap

#endif
