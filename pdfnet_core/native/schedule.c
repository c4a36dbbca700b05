/* Sharing a frame's tasks between threads. They last one frame, so none is left to spin idle.
 * A task waits only for the rows that it reads, so a fast thread goes on into the next pass while
 * a slow one ends this. That balances them without the repeated borders of smaller tasks. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>

#include "network.h"

struct Queue {
    const Network *network;
    pthread_mutex_t lock;
    pthread_cond_t progress;
    int workers, taken, done; /* every task before `done` is */
    cpu_set_t cores;          /* where the caller may run */
};

static int can_make(const Network *n, const Task *task, int y)
{
    for (const Task *before = n->tasks + task->after; before < n->tasks + task->pass; before++) {
        const int rows = (y + task->reach + 1) << (task->stage - before->stage);
        if (before->made < imin(rows, before->bottom)) return 0;
    }
    return 1;
}

void begin_row(const Network *n, const Task *task, int y)
{
    Queue *queue = n->queue;
    pthread_mutex_lock(&queue->lock);
    n->tasks[task - n->tasks].made = y;
    pthread_cond_broadcast(&queue->progress);
    while (!can_make(n, task, y)) pthread_cond_wait(&queue->progress, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

static void *work(void *argument)
{
    Queue *queue = argument;
    const Network *n = queue->network;
    pthread_mutex_lock(&queue->lock);
    float *scratch = n->scratch + queue->workers++ * n->scratch_floats;
    while (queue->taken < n->task_count) {
        Task *task = &n->tasks[queue->taken];
        if (queue->done < task->after) {
            pthread_cond_wait(&queue->progress, &queue->lock);
            continue;
        }
        queue->taken++;
        pthread_mutex_unlock(&queue->lock);
        (task->stage == DECODER ? n->kernels->decode : n->encode)(n, task, scratch);
        pthread_mutex_lock(&queue->lock);
        task->made = task->bottom;
        for (const Task *next = n->tasks + queue->done;
             queue->done < queue->taken && next->made == next->bottom; next++)
            queue->done++;
        pthread_cond_broadcast(&queue->progress);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void *help(void *argument)
{
    const Queue *queue = argument;
    sched_setaffinity(0, sizeof queue->cores, &queue->cores);
    return work(argument);
}

/* Return how many have started. If one cannot, the others take its tasks.
 * Linux often queues a new thread behind its parent, for milliseconds, while another core idles.
 * So a helper starts on any core but the caller's, and is then free to move. */
static int start_helpers(Queue *queue, pthread_t *helpers, int count)
{
    pthread_attr_t elsewhere;
    pthread_attr_init(&elsewhere);
    sched_getaffinity(0, sizeof queue->cores, &queue->cores);
    cpu_set_t others = queue->cores;
    CPU_CLR(sched_getcpu(), &others);
    if (CPU_COUNT(&others)) pthread_attr_setaffinity_np(&elsewhere, sizeof others, &others);
    int started = 0;
    while (started < count && !pthread_create(&helpers[started], &elsewhere, help, queue)) started++;
    pthread_attr_destroy(&elsewhere);
    return started;
}

void network_run(Network *n, const uint8_t *rgb, uint8_t *labels, uint8_t *confidence,
                 float *box_maps)
{
    Queue queue = {n, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    n->rgb = rgb, n->labels = labels, n->confidence = confidence, n->queue = &queue;
    n->stages[n->stage_count].votes = box_maps;
    for (int i = 0; i < n->task_count; i++) n->tasks[i].made = n->tasks[i].top;
    pthread_t helpers[MAX_THREADS];
    int started = start_helpers(&queue, helpers, n->threads - 1);
    work(&queue);
    while (started) pthread_join(helpers[--started], NULL);
    pthread_cond_destroy(&queue.progress);
    pthread_mutex_destroy(&queue.lock);
    n->queue = NULL;
}
