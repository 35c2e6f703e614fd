#include "base/ranges.h"

enum { FIRST_CHUNK = 64 * 1024, LARGEST_CHUNK = 1024 * 1024, DEEPEST = 64 };

/* A reader that sees one of these stores also sees the odd version stored before it. */
#define SET(field, value) STORE(field, value, RELEASE)

static struct range *take_node(struct range_pool *pool)
{
    struct range *node = pool->free;
    if (node) {
        pool->free = node->left;
        return node;
    }
    if (pool->unused == pool->unused_end) {
        size_t bytes = pool->bytes < LARGEST_CHUNK ? FIRST_CHUNK : LARGEST_CHUNK;
        if (!(node = sys_map(bytes)))
            return NULL;
        pool->unused = node + 1;
        pool->unused_end = node + bytes / sizeof *node;
        *node = (struct range){.left = pool->chunks, .right = pool->unused_end};
        SET(pool->chunks, node);
        pool->bytes += bytes;
    }
    return pool->unused++;
}

static void free_node(struct range_pool *pool, struct range *node)
{
    SET(node->right, NULL);
    SET(node->left, pool->free);
    pool->free = node;
}

static int height(const struct range *node)
{
    return node ? node->height : 0;
}

static uintptr_t higher(uintptr_t end, const struct range *subtree)
{
    return subtree && subtree->highest > end ? subtree->highest : end;
}

static uintptr_t highest_in(const struct range *node)
{
    return higher(higher(node->end, node->left), node->right);
}

static struct range *recompute(struct range *node)
{
    int left = height(node->left), right = height(node->right);
    node->height = (uint8_t)(1 + (left > right ? left : right));
    SET(node->highest, highest_in(node));
    return node;
}

static struct range *rotate_right(struct range *node)
{
    struct range *top = node->left;
    SET(node->left, top->right);
    SET(top->right, recompute(node));
    return recompute(top);
}

static struct range *rotate_left(struct range *node)
{
    struct range *top = node->right;
    SET(node->right, top->left);
    SET(top->left, recompute(node));
    return recompute(top);
}

static struct range *balance(struct range *node)
{
    struct range *left = node->left, *right = node->right;
    if (left && height(left) > height(right) + 1) {
        if (left->right && height(left->right) > height(left->left))
            SET(node->left, rotate_left(left));
        return rotate_right(node);
    }
    if (right && height(right) > height(left) + 1) {
        if (right->left && height(right->left) > height(right->right))
            SET(node->right, rotate_right(right));
        return rotate_left(node);
    }
    return recompute(node);
}

/* The links from the root down to a range's node, or to where that would go. */
struct path {
    struct range **links[DEEPEST];
    int last;
};

static struct range *descend(struct path *path, struct ranges *set, uintptr_t start, uintptr_t end)
{
    struct range **link = &set->root, *node;
    int depth = 0;
    for (; (node = *link) && (node->start != start || node->end != end); depth++) {
        path->links[depth] = link;
        link = start < node->start || (start == node->start && end < node->end) ? &node->left
                                                                                : &node->right;
    }
    path->links[path->last = depth] = link;
    return node;
}

/* Mends the nodes above the path's last link: all of them up to `replaced`, and then only as far
 * as something has changed. */
static void ascend(const struct path *path, int replaced)
{
    int depth = path->last;
    for (bool resized = true; depth > 0 && (resized || depth > replaced);) {
        struct range **link = path->links[--depth];
        int before = (*link)->height;
        SET(*link, balance(*link));
        resized = (*link)->height != before;
    }
    while (depth > 0) {
        struct range *node = *path->links[--depth];
        uintptr_t highest = highest_in(node);
        if (highest == node->highest)
            break;
        SET(node->highest, highest);
    }
}

static void attach(const struct path *path, struct range *node)
{
    SET(node->left, NULL);
    SET(node->right, NULL);
    SET(*path->links[path->last], recompute(node));
    ascend(path, DEEPEST);
}

struct range *ranges_find(const struct ranges *set, uintptr_t start, uintptr_t end)
{
    struct path path;
    return descend(&path, (struct ranges *)set, start, end);
}

struct range *ranges_add(struct ranges *set, struct range_pool *pool, uintptr_t start,
                         uintptr_t end)
{
    struct path path;
    struct range *node = descend(&path, set, start, end);
    if (node || !(node = take_node(pool)))
        return node;
    SET(set->version, set->version + 1);
    SET(node->start, start);
    SET(node->end, end);
    SET(node->value, NULL);
    SET(node->marks, 0);
    node->count = 0;
    attach(&path, node);
    SET(set->version, set->version + 1);
    return node;
}

void ranges_remove(struct ranges *set, struct range_pool *pool, struct range *node)
{
    struct path path;
    descend(&path, set, node->start, node->end);
    int place = path.last;
    SET(set->version, set->version + 1);
    if (node->left && node->right) {
        struct range **link = &node->right;
        for (; path.links[++path.last] = link, (*link)->left; link = &(*link)->left)
            ;
        struct range *heir = *link;
        SET(*link, heir->right);
        SET(heir->right, node->right);
        SET(heir->left, node->left);
        heir->height = node->height;
        SET(*path.links[place], heir);
        path.links[place + 1] = &heir->right;
    } else {
        SET(*path.links[place], node->left ? node->left : node->right);
    }
    ascend(&path, place);
    free_node(pool, node);
    SET(set->version, set->version + 1);
}

void ranges_rebuild(struct range_pool *pool, struct ranges *(*set_of)(const struct range *))
{
    pool->free = pool->unused = pool->unused_end = NULL;
    for (struct range *chunk = pool->chunks; chunk; chunk = chunk->left) {
        for (struct range *node = chunk + 1; node < chunk->right; node++) {
            struct ranges *set = set_of(node);
            struct path path;
            if (set && !descend(&path, set, node->start, node->end))
                attach(&path, node);
            else
                free_node(pool, node);
        }
    }
}

uintptr_t ranges_next(const struct ranges *set, uintptr_t address)
{
    uint64_t version = LOAD(set->version, ACQUIRE);
    uintptr_t next = UINTPTR_MAX;
    const struct range *node = LOAD(set->root, ACQUIRE);
    for (int depth = 0; node && depth < DEEPEST; depth++) {
        const struct range *left = LOAD(node->left, ACQUIRE);
        if (left && address < LOAD(left->highest, ACQUIRE)) {
            node = left;
        } else if (address < LOAD(node->end, ACQUIRE)) {
            next = LOAD(node->start, ACQUIRE);
            break;
        } else {
            node = LOAD(node->right, ACQUIRE);
        }
    }
    return next > address && LOAD(set->version, RELAXED) == (version & ~1ULL) ? next : address;
}

struct walk {
    uintptr_t start, end;
    range_fn *visit;
    void *argument;
};

static void walk_from(struct range *node, const struct walk *walk, int depth)
{
    while (node && depth++ < DEEPEST && walk->start < LOAD(node->highest, ACQUIRE)) {
        walk_from(LOAD(node->left, ACQUIRE), walk, depth);
        if (walk->end <= LOAD(node->start, ACQUIRE))
            return;
        if (walk->start < LOAD(node->end, ACQUIRE))
            walk->visit(node, walk->argument);
        node = LOAD(node->right, ACQUIRE);
    }
}

bool ranges_visit(const struct ranges *set, uintptr_t start, uintptr_t end, range_fn *visit,
                  void *argument)
{
    uint64_t version = LOAD(set->version, ACQUIRE);
    if (version & 1)
        return false;
    walk_from(LOAD(set->root, ACQUIRE), &(struct walk){start, end, visit, argument}, 0);
    return LOAD(set->version, RELAXED) == version;
}

/* The walk's start moves up past each range that it meets. */
struct gaps {
    struct walk walk;
    uint8_t marks;
    void (*visit)(uintptr_t start, uintptr_t end, void *);
    void *argument;
};

static void end_gap(struct range *node, void *argument)
{
    struct gaps *gaps = argument;
    if (!(node->marks & gaps->marks))
        return;
    if (gaps->walk.start < node->start)
        gaps->visit(gaps->walk.start, node->start, gaps->argument);
    gaps->walk.start = node->end < gaps->walk.end ? node->end : UINTPTR_MAX;
}

void ranges_each_gap(const struct ranges *set, uintptr_t start, uintptr_t end, uint8_t marks,
                     void (*visit)(uintptr_t start, uintptr_t end, void *), void *argument)
{
    struct gaps gaps = {{start, end, end_gap, &gaps}, marks, visit, argument};
    walk_from(set->root, &gaps.walk, 0);
    if (gaps.walk.start < end)
        visit(gaps.walk.start, end, argument);
}
