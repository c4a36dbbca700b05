/* Sharing a frame's tasks between threads. They last one frame, so none is left to spin idle.
 * A task waits only for the rows that it reads, so a fast thread goes on into the next pass while
 * a slow one ends this. That balances them without the repeated borders of smaller tasks. */
#include <pthread.h>

#include "network.h"

struct Queue {
    const Network *network;
    pthread_mutex_t lock;
    pthread_cond_t progress;
    int workers, taken, done; /* every task before `done` is */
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

void network_run(Network *n, const uint8_t *rgb, uint8_t *labels, uint8_t *confidence,
                 float *box_maps)
{
    Queue queue = {n, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    n->rgb = rgb, n->labels = labels, n->confidence = confidence, n->queue = &queue;
    n->stages[n->stage_count].votes = box_maps;
    for (int i = 0; i < n->task_count; i++) n->tasks[i].made = n->tasks[i].top;
    pthread_t helpers[MAX_THREADS];
    int started = 0;
    /* If a thread cannot start, the others take its tasks. */
    while (started < n->threads - 1 && !pthread_create(&helpers[started], NULL, work, &queue))
        started++;
    work(&queue);
    while (started) pthread_join(helpers[--started], NULL);
    pthread_cond_destroy(&queue.progress);
    pthread_mutex_destroy(&queue.lock);
    n->queue = NULL;
}
