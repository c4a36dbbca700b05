/* Sharing a frame's tasks between threads. They last one frame, so none is left to spin idle. */
#include <pthread.h>

#include "network.h"

typedef struct {
    const Network *network;
    pthread_mutex_t lock;
    pthread_cond_t progress;
    int workers, taken, done;
} Queue;

static void *work(void *argument)
{
    Queue *queue = argument;
    const Network *n = queue->network;
    pthread_mutex_lock(&queue->lock);
    float *scratch = n->scratch + queue->workers++ * n->scratch_floats;
    while (queue->taken < n->task_count) {
        const Task *task = &n->tasks[queue->taken];
        if (queue->done < task->after) {
            pthread_cond_wait(&queue->progress, &queue->lock);
            continue;
        }
        queue->taken++;
        pthread_mutex_unlock(&queue->lock);
        (task->stage == DECODER ? n->kernels->decode : n->kernels->encode)(n, task, scratch);
        pthread_mutex_lock(&queue->lock);
        if (++queue->done == queue->taken) pthread_cond_broadcast(&queue->progress);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

void network_run(Network *n, const uint8_t *rgb, uint8_t *labels, uint8_t *confidence)
{
    n->rgb = rgb, n->labels = labels, n->confidence = confidence;
    Queue queue = {n, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t helpers[MAX_THREADS];
    int started = 0;
    /* If a thread cannot start, the others take its tasks. */
    while (started < n->threads - 1 && !pthread_create(&helpers[started], NULL, work, &queue))
        started++;
    work(&queue);
    while (started) pthread_join(helpers[--started], NULL);
    pthread_cond_destroy(&queue.progress);
    pthread_mutex_destroy(&queue.lock);
}
