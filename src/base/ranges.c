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
        pool->unused = node;
        pool->unused_end = node + bytes / sizeof *node;
        pool->bytes += bytes;
    }
    return pool->unused++;
}

static int height(const struct range *node)
{
    return node ? node->height : 0;
}

static uintptr_t higher(uintptr_t end, const struct range *subtree)
{
    return subtree && subtree->highest > end ? subtree->highest : end;
}

static struct range *recompute(struct range *node)
{
    int left = height(node->left), right = height(node->right);
    node->height = 1 + (left > right ? left : right);
    SET(node->reach, higher(node->end, node->left));
    SET(node->highest, higher(node->reach, node->right));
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

static struct range **toward(struct range *node, uintptr_t start, uintptr_t end)
{
    bool before = start < node->start || (start == node->start && end < node->end);
    return before ? &node->left : &node->right;
}

static struct range *insert(struct range *node, struct range *added)
{
    if (!node)
        return recompute(added);
    struct range **child = toward(node, added->start, added->end);
    SET(*child, insert(*child, added));
    return balance(node);
}

static struct range *detach(struct range *node, const struct range *gone)
{
    if (node != gone) {
        struct range **child = toward(node, gone->start, gone->end);
        SET(*child, detach(*child, gone));
        return balance(node);
    }
    if (!node->left || !node->right)
        return node->left ? node->left : node->right;
    struct range *heir = node->right;
    while (heir->left)
        heir = heir->left;
    SET(node->right, detach(node->right, heir));
    SET(heir->right, node->right);
    SET(heir->left, node->left);
    return balance(heir);
}

struct range *ranges_find(const struct ranges *set, uintptr_t start, uintptr_t end)
{
    struct range *node = set->root;
    while (node && (node->start != start || node->end != end))
        node = *toward(node, start, end);
    return node;
}

struct range *ranges_add(struct ranges *set, struct range_pool *pool, uintptr_t start,
                         uintptr_t end)
{
    struct range *node = ranges_find(set, start, end);
    if (node || !(node = take_node(pool)))
        return node;
    SET(set->version, set->version + 1);
    SET(node->start, start);
    SET(node->end, end);
    SET(node->left, NULL);
    SET(node->value, NULL);
    node->count = 0;
    SET(set->root, insert(set->root, node));
    STORE(set->version, set->version + 1, SEQ_CST);
    return node;
}

void ranges_remove(struct ranges *set, struct range_pool *pool, struct range *node)
{
    SET(set->version, set->version + 1);
    SET(set->root, detach(set->root, node));
    SET(node->right, NULL);
    SET(node->left, pool->free);
    pool->free = node;
    SET(set->version, set->version + 1);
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
